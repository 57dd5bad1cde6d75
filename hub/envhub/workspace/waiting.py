"""Asks the hub how many people wait for approval, which it tells only an admin's workspace."""

from __future__ import annotations

import asyncio
import os

import aiohttp

from envhub import variables


async def count_waiting() -> int:
    url = f"{os.environ[variables.HUB_API_URL]}/waiting"
    headers = {"Authorization": f"token {os.environ[variables.HUB_TOKEN]}"}
    timeout = aiohttp.ClientTimeout(10)
    try:
        async with aiohttp.request("GET", url, headers=headers, timeout=timeout) as response:
            return int((await response.json())["waiting"]) if response.ok else 0
    except (aiohttp.ClientError, asyncio.TimeoutError):
        return 0  # The page is of use without.
