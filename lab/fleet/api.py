# SPDX-License-Identifier: LGPL-2.1-or-later
"""OpenStack's REST APIs, for when starting its client each time would take too long."""

import json
import urllib.request
from typing import Any
from urllib.error import HTTPError

from ..common import LabError

CONTROLLER = "10.23.0.1"
SERVICES = {"identity": "5000/v3", "compute": "8774/v2.1", "image": "9292/v2", "network": "9696/v2.0",
            "placement": "8778"}
VERSIONS = {"compute": "compute 2.100", "placement": "placement 1.39"}
TIMEOUT_SECONDS = 300


class ApiError(LabError):
    pass


class Api:
    """As one user, whose password and project have the same name."""

    def __init__(self, user: str) -> None:
        self.token = ""
        named = {"name": user, "domain": {"id": "default"}}
        with self.open("POST", "identity/auth/tokens", {"auth": {
            "identity": {"methods": ["password"], "password": {"user": named | {"password": user}}},
            "scope": {"project": named}}}
        ) as response:
            self.token = response.headers["X-Subject-Token"]
            self.project_id: str = json.load(response)["token"]["project"]["id"]

    def open(self, method: str, path: str, body: object, version: str = "") -> Any:
        service, _, rest = path.partition("/")
        headers = {"X-Auth-Token": self.token, "OpenStack-API-Version": version or VERSIONS.get(service, ""),
                   "Content-Type": "application/octet-stream" if isinstance(body, bytes) else "application/json",
                   "Accept": "application/json"}
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        request = urllib.request.Request(f"http://{CONTROLLER}:{SERVICES[service]}/{rest}", data, headers,
                                         method=method)
        try:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=TIMEOUT_SECONDS)
        except HTTPError as error:
            raise ApiError(f"{method} {path} failed with {error.code}: {error.read().decode()}") from None

    def call(self, method: str, path: str, body: object = None, version: str = "") -> Any:
        """`path` begins with the service, as in "compute/servers"."""
        with self.open(method, path, body, version) as response:
            return json.loads(response.read() or "null")

    def get(self, path: str) -> Any:
        return self.call("GET", path)

    def post(self, path: str, **body: object) -> Any:
        return self.call("POST", path, body)
