"""Reads a websocket server's greeting, has two messages echoed, and closes in good order."""

import asyncio
import os
import sys

import websockets


async def main():
    async with websockets.connect(sys.argv[1]) as socket:
        print(await socket.recv())
        for message in ["hello", os.urandom(500_000)]:
            await socket.send(message)
            assert await socket.recv() == message
            print("echoed", len(message))
    print("closed", socket.close_code)


asyncio.run(main())
