import os

from rig import PATIENT

from ratewell import Store

store = Store(os.environ["STORE"], **PATIENT)


def app(environ, start_response):
    if environ["PATH_INFO"] == "/limited":
        store.check("9/d", "a")
        store.peek("9/d", "a")
    start_response("200 OK", [])
    return [str(store.stats()["rules"]).encode()]
