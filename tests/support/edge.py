"""The rate limit in front of the founding registry, as its source and its own live test describe it.

Only paths that begin with /api/ or /mcp count. A refused request counts too, so asking on keeps the block.
"""

import math
from dataclasses import replace
from urllib.parse import urlsplit

from witness.system.clock import Clock
from witness.system.http import Response


class Edge:
    def __init__(self, handle, clock=None, requests=10, seconds=10, *, announces=True):
        self._handle, self._clock = handle, clock or Clock()
        self._requests, self._seconds, self._announces = requests, seconds, announces
        self._blocked_until = -math.inf
        self.times, self.refused = [], 0

    async def __call__(self, request):
        if not urlsplit(request.url).path.startswith(("/api/", "/mcp")):
            return await self._handle(request)
        self.times.append(now := self._clock.monotonic())
        if sum(at > now - self._seconds for at in self.times) > self._requests:
            self._blocked_until = now + self._seconds
        if now < self._blocked_until:
            self.refused += 1
            headers = {"content-type": "text/plain", "retry-after": str(math.ceil(self._blocked_until - now))}
            return Response(429, b"error code: 1015", headers)
        response = await self._handle(request)
        policy = (
            {"ratelimit-policy": f'"edge";q={self._requests};w={self._seconds}'} if self._announces else {}
        )
        return replace(response, headers={**response.headers, **policy})
