"""A relay that delays all bytes to and from 127.0.0.1, as a long way would. It is at 127.0.0.2.

python -m benchmarks.harness.delay ROUND_TRIP_SECONDS PORT...
"""

import asyncio
import functools
import sys


async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    later = asyncio.get_running_loop().call_later
    try:
        while data := await reader.read(2**20):
            later(delay, writer.write, data)
    except ConnectionError:
        pass
    later(delay, writer.close)


async def relay(
    port: int, delay: float, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
    await asyncio.gather(forward(reader, far_writer, delay), forward(far_reader, writer, delay))


async def main(round_trip: float, ports: list[int]) -> None:
    for port in ports:
        await asyncio.start_server(
            functools.partial(relay, port, round_trip / 2), "127.0.0.2", port
        )
    print("ready", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(float(sys.argv[1]), [*map(int, sys.argv[2:])]))
