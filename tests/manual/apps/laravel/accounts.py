"""The authentication of the FastAPI application that runs beside this one."""

from types import SimpleNamespace

from fastapi import Header


def current_customer(authorization: str = Header()):
    return SimpleNamespace(id=authorization.removeprefix("Bearer "), plan="pro")
