"""Greets each websocket client and echoes its messages, on port 80 and with TLS on port 443."""

import asyncio
import ssl

import websockets


async def greet_and_echo(socket):
    await socket.send("welcome")
    async for message in socket:
        await socket.send(message)


async def main():
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("site.pem", "site.key")
    await websockets.serve(greet_and_echo, port=80)
    server = await websockets.serve(greet_and_echo, port=443, ssl=tls)
    await server.serve_forever()


asyncio.run(main())
