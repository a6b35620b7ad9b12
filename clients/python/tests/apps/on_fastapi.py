from apps.common import RULES, endless, store
from fastapi import APIRouter, Depends, FastAPI
from fastapi.responses import StreamingResponse

from ratewell.asgi import RateLimitMiddleware
from ratewell.fastapi import RateLimit

app = FastAPI()
app.add_middleware(RateLimitMiddleware, rules=RULES, store=store)
router = APIRouter()


@router.get("/api/items")
@router.get("/free")
@router.get(
    "/own",
    dependencies=[Depends(RateLimit("20/366d", key="header:x-api-key", store=store))],
)
async def page():
    return "ok"


@router.get("/stream")
@router.get(
    "/own-stream", dependencies=[Depends(RateLimit("1 concurrent", store=store))]
)
async def stream():
    return StreamingResponse(endless())


app.include_router(router)
