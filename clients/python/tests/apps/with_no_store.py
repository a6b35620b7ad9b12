from ratewell.wsgi import RateLimitMiddleware


def page(environ, start_response):
    start_response("200 OK", [])
    return []


app = RateLimitMiddleware(RateLimitMiddleware(page, "3/d"), "99/d")
