"""A TCP proxy on loopback that delays the broker's replies, or loses them."""

import asyncio
import contextlib
import threading

from tests.kafka import free_port


class Proxy:
    def __init__(self):
        self.port, self.upstream = free_port(), free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.delay_seconds = 0.0
        self.losing_replies = False
        self._loop = asyncio.new_event_loop()

    def __enter__(self):
        self._server = self._loop.run_until_complete(asyncio.start_server(self._connect, "127.0.0.1", self.port))
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._server.close)

    async def _connect(self, client_reader, client_writer):
        with contextlib.suppress(OSError), contextlib.closing(client_writer):
            broker_reader, broker_writer = await asyncio.open_connection("127.0.0.1", self.upstream)
            replies = asyncio.Queue()
            with contextlib.closing(broker_writer):
                tasks = [
                    asyncio.create_task(self._pass(client_reader, broker_writer.write)),
                    asyncio.create_task(
                        self._pass(broker_reader, lambda data: replies.put_nowait((self._due(), data)))
                    ),
                    asyncio.create_task(self._reply(replies, client_writer)),
                ]
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                for task in tasks:
                    task.cancel()

    def _due(self):
        return self._loop.time() + self.delay_seconds

    async def _pass(self, reader, write):
        with contextlib.suppress(OSError):
            while data := await reader.read(2**20):
                write(data)

    async def _reply(self, replies, writer):
        while True:
            due, data = await replies.get()
            await asyncio.sleep(due - self._loop.time())
            if self.losing_replies:
                return
            writer.write(data)
