"""A server of Chat Completions on loopback that answers "(a)" at once. It prints its port, and runs until killed."""

import asyncio
import json
import re
from contextlib import closing, suppress

BYTES_PER_TOKEN = 4


def reply_to(request_bytes: int) -> bytes:
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Final Choice: (a)"}}
    usage = {"prompt_tokens": request_bytes // BYTES_PER_TOKEN, "completion_tokens": 6}
    body = json.dumps({"model": "instant", "choices": [choice], "usage": usage})
    return f"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            [length] = re.findall(rb"content-length: (\d+)", head.lower())
            writer.write(reply_to(len(await reader.readexactly(int(length)))))


async def serve() -> None:
    server = await asyncio.start_server(answer, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve())
