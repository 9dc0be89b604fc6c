"""The Kubernetes API as plain JSON. The client library reads kubeconfigs, runs exec plugins and renews tokens."""

import asyncio
import contextlib
import os
from collections.abc import AsyncGenerator, AsyncIterator
from http import HTTPStatus
from pathlib import Path
from typing import Any

import aiohttp
import orjson
import yaml
from kubernetes_asyncio import client, config

from streams.sources.destination import SourceError

PAGE_ITEMS = 500
_ANSWER_SECONDS = 70  # the server gives up on a request after 60

Json = dict[str, Any]


class ApiError(SourceError):
    def __init__(self, text: str, status: int = 0) -> None:
        super().__init__(text)
        self.status = status
        """0 where the server gave no answer."""


class Api:
    def __init__(self, kubeconfig: Path | None, context: str | None) -> None:
        self._kubeconfig, self._context = kubeconfig, context
        self._configuration = client.Configuration()
        self._signing_in = asyncio.Lock()

    @property
    def host(self) -> str:
        return str(self._configuration.host)

    async def sign_in(self) -> None:
        """As kubectl does: by a kubeconfig, or else as the service account of this pod."""
        configuration, own = client.Configuration(), Path("~/.kube/config").expanduser()
        paths = self._kubeconfig or os.environ.get("KUBECONFIG") or (own if os.path.isfile(own) else None)  # noqa: PTH113
        if not (paths or "KUBERNETES_SERVICE_HOST" in os.environ):
            raise ApiError("there is no kubeconfig, and this is not a pod; give --kubeconfig")
        try:
            if paths:
                await config.load_kube_config(str(paths), self._context, configuration)
            else:
                config.load_incluster_config(configuration)
        except (config.ConfigException, OSError) as error:
            raise ApiError(f"cannot sign in with {paths or 'the service account'}: {error}") from None
        except (yaml.YAMLError, ValueError, TypeError, AttributeError, LookupError):  # their text may quote a secret
            raise ApiError(f"{paths} is not a valid kubeconfig") from None
        self._configuration = configuration

    async def pages(self, path: str, query: Json) -> AsyncIterator[Json]:
        """Together they are one snapshot."""
        following: Json | None = {}
        while following is not None:
            async with self._get(path, query | following | {"limit": PAGE_ITEMS}, _ANSWER_SECONDS) as response:
                page = orjson.loads(await response.read())
            if not (isinstance(page, dict) and isinstance(page.get("metadata"), dict) and "items" in page):
                raise ApiError(f"{self.host} does not answer {path} with a Kubernetes list")
            yield page
            following = {"continue": token} if (token := page["metadata"].get("continue")) else None

    async def watch(self, path: str, query: Json, version: str, seconds: int) -> AsyncGenerator[list[Json], None]:
        """The events after a resource version, as many at a time as have arrived."""
        watching = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": version,
            "timeoutSeconds": seconds,
        }
        async with self._get(path, query | watching, seconds + _ANSWER_SECONDS) as response:
            rest = b""
            async for data in response.content.iter_any():
                *lines, rest = (rest + data).split(b"\n")
                events = [orjson.loads(line) for line in lines if line]
                yield [event for event in events if event["type"] != "ERROR"]
                for status in (event["object"] for event in events if event["type"] == "ERROR"):
                    raise ApiError(f"the watch of {path} ended: {status.get('message')}", status.get("code", 0))

    @contextlib.asynccontextmanager
    async def _get(self, path: str, query: Json, silent_seconds: float) -> AsyncIterator[aiohttp.ClientResponse]:
        timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=silent_seconds)
        try:
            for may_renew in (True, False):
                # A client of its own lets each request have the newest credentials, while older watches go on.
                configuration = self._configuration
                async with client.ApiClient(configuration) as api:
                    headers = {"Accept": "application/json", "User-Agent": "kubetide"}
                    await api.update_params_for_auth(headers, [], ["BearerToken"])
                    response: Any = await api.rest_client.GET(
                        self.host + path, headers, list(query.items()), _preload_content=False, _request_timeout=timeout
                    )
                    async with response:
                        if response.status == HTTPStatus.OK:
                            yield response
                            return
                        if response.status != HTTPStatus.UNAUTHORIZED or not may_renew:
                            problem = f"the cluster answers {response.status} {response.reason} at {self.host}{path}"
                            raise ApiError(problem, response.status)
                async with self._signing_in:
                    if configuration is self._configuration:
                        await self.sign_in()
        except (aiohttp.ClientError, OSError, orjson.JSONDecodeError) as error:
            raise ApiError(f"cannot read from the cluster at {self.host}: {str(error) or 'no answer'}") from None
