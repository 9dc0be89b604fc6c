"""The Kubernetes API as plain JSON. The client library reads kubeconfigs, runs exec plugins and renews tokens."""

import asyncio
import contextlib
import itertools
import os
from collections.abc import AsyncGenerator, AsyncIterator
from http import HTTPStatus
from pathlib import Path
from typing import Any

import aiohttp
import orjson
import yaml
from kubernetes_asyncio import client, config
from kubernetes_asyncio.config.kube_config import KubeConfigMerger

from streams.sources.destination import SourceError

PAGE_ITEMS = 500
_ANSWER_SECONDS = 70  # the server gives up on a request after 60
_ATTEMPTS = 10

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
                context = self._context or _current_context(str(paths))
                await config.load_kube_config(str(paths), context, configuration, persist_config=False)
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
        """Signs in again once if it is refused, and waits as long as a busy server asks."""
        renewed = False
        for attempt in itertools.count(1):
            async with self._request(used := self._configuration, path, query, silent_seconds) as response:
                if response.status == HTTPStatus.OK:
                    yield response
                    return
            pause = response.headers.get("Retry-After", "")
            if response.status == HTTPStatus.UNAUTHORIZED and not renewed:
                renewed = True
                async with self._signing_in:
                    if used is self._configuration:
                        await self.sign_in()
            elif response.status == HTTPStatus.TOO_MANY_REQUESTS and pause.isdecimal() and attempt < _ATTEMPTS:
                await asyncio.sleep(min(int(pause), _ANSWER_SECONDS))
            else:
                problem = f"the cluster answers {response.status} {response.reason} at {self.host}{path}"
                raise ApiError(problem, response.status)

    @contextlib.asynccontextmanager
    async def _request(
        self, configuration: client.Configuration, path: str, query: Json, silent_seconds: float
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A client of its own lets each request have the newest credentials, while older watches go on."""
        timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=silent_seconds)
        try:
            async with client.ApiClient(configuration) as api:
                headers = {"Accept": "application/json", "User-Agent": "kubetide"}
                await api.update_params_for_auth(headers, [], ["BearerToken"])
                headers = {name: value.strip() for name, value in headers.items()}  # a token file may end in a newline
                response: Any = await api.rest_client.GET(
                    self.host + path, headers, list(query.items()), _preload_content=False, _request_timeout=timeout
                )
                async with response:
                    yield response
        except (aiohttp.ClientError, OSError, orjson.JSONDecodeError) as error:
            raise ApiError(f"cannot read from the cluster at {self.host}: {str(error) or 'no answer'}") from None


def _current_context(paths: str) -> str | None:
    """Of several kubeconfigs, kubectl heeds the first that names one. The library would heed the last."""
    if not (files := KubeConfigMerger(paths).config_files.values()):
        raise config.ConfigException("there is no such file")
    return next(filter(None, (each.get("current-context") for each in files)), None)
