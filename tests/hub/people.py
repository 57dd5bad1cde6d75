"""What a person does with a browser, over plain HTTP, which is many times as quick."""

import contextlib
import html
import json
import re
import socket
import ssl
import uuid
from http.cookiejar import DefaultCookiePolicy
from urllib.parse import urljoin, urlsplit

import requests
import websocket

PASSWORD = "a long password of mine"


class _ToAddress(requests.adapters.HTTPAdapter):
    """Leads every host name to one address, as a browser does for the subdomains of localhost."""

    def __init__(self, address):
        super().__init__()
        self._address = address

    def build_connection_pool_key_attributes(self, request, verify, cert=None):
        place, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        if place["scheme"] == "https":
            pool["server_hostname"] = place["host"]
        return place | {"host": self._address}, pool

    def send(self, request, **options):
        request = request.copy()  # Or a redirect would keep this header.
        request.headers["Host"] = urlsplit(request.url).netloc
        return super().send(request, **options)


class Person:
    def __init__(self, url, name, password=PASSWORD, ca=None, address="127.0.0.1"):
        self.url, self.name, self.password = url, name, password
        self.workspace = f"/user/{name}/"
        self.http = requests.Session()
        self.http.trust_env = False
        self.http.verify = str(ca) if ca else True
        self.http.headers["Accept"] = "text/html"
        # As in a browser, a host's cookie does not go to its subdomains.
        strict = DefaultCookiePolicy.DomainStrictNonDomain
        self.http.cookies.set_policy(DefaultCookiePolicy(strict_ns_domain=strict))
        for scheme in ("http://", "https://"):
            self.http.mount(scheme, _ToAddress(address))
        self._address, self._kernel = address, None

    def locate(self, path):
        """The whole address. A path without a leading slash is in this person's workspace."""
        url = urljoin(self.url + self.workspace, path)
        owner = re.match(r"/(user|services)/([^/]+)/", url.removeprefix(self.url))
        if not owner or urlsplit(url).hostname == self._address:
            return url
        return url.replace("://", f"://{owner[2]}{'--service' * (owner[1] == 'services')}.", 1)

    def request(self, method, path, **options):
        url = self.locate(path)
        headers = {"Sec-Fetch-Mode": "navigate"}
        if xsrf := re.search(r"\b_xsrf=([^;]+)", self._cookies(url)):
            headers["X-XSRFToken"] = xsrf[1]
        headers |= options.pop("headers", {})
        return self.http.request(method, url, headers=headers, timeout=170, **options)

    def _cookies(self, url):
        request = requests.Request("GET", url)
        return requests.cookies.get_cookie_header(self.http.cookies, request) or ""

    def get(self, path, **query):
        return self.request("GET", path, params=query)

    def submit(self, page, **fields):
        """Sends the form on a page, with its hidden fields."""
        page = self.get(page) if isinstance(page, str) else page
        page.raise_for_status()
        hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text)
        form = {key: html.unescape(value) for key, value in hidden} | fields
        return self.request("POST", page.url, data=form)

    def sign_up(self):
        twice = dict.fromkeys(["signup_password", "signup_password_confirmation"], self.password)
        return self.submit("/hub/signup", username=self.name, **twice)

    def try_to_log_in(self):
        return self.submit("/hub/login?next=/hub/home", username=self.name, password=self.password)

    def log_in(self):
        assert self.try_to_log_in().url.endswith("/hub/home")
        return self

    def decide(self, name, action):
        return self.submit("/hub/authorize", name=name, action=action)

    def start_workspace(self):
        self.get("/hub/spawn").raise_for_status()
        self.get(f"/hub/api/users/{self.name}/server/progress")  # It ends when the start does.
        assert self.get("projects").url.startswith(self.locate(""))
        return self

    def create(self, name, template="own-environment", description=""):
        return self.submit("projects", name=name, template=template, description=description)

    def publish(self, project, description="", **query):
        preview = self.get("projects/publish", project=project, **query)
        return self.submit(preview, description=description)

    def connect(self, path):
        """A WebSocket in this person's workspace."""
        url = self.locate(path)
        parts = urlsplit(url)
        stream = socket.create_connection((self._address, parts.port or 443), 170)
        if parts.scheme == "https":
            context = ssl.create_default_context(cafile=self.http.verify)
            stream = context.wrap_socket(stream, server_hostname=parts.hostname)
        return websocket.create_connection(
            url.replace("http", "ws", 1),
            170,
            cookie=self._cookies(url),
            socket=stream,
            skip_utf8_validation=True,
        )

    def start_kernel(self, folder=""):
        started = self.request("POST", "api/kernels", json={"path": folder})
        started.raise_for_status()
        return Kernel(self, f"api/kernels/{started.json()['id']}")

    def run(self, code):
        """What it prints, in a kernel that lasts."""
        self._kernel = self._kernel or self.start_kernel()
        return self._kernel.run(code)


class CellError(Exception):
    pass


class Kernel:
    def __init__(self, person, path):
        self._person, self._path = person, path

    def connect(self):
        return self._person.connect(f"{self._path}/channels")

    def run(self, code):
        """What the cell prints. Raises CellError if it raises."""
        header = {"msg_id": uuid.uuid4().hex, "msg_type": "execute_request", "version": "5.3"}
        content = {"code": code, "silent": False, "stop_on_error": False}
        request = {"header": header, "parent_header": {}, "metadata": {}, "content": content}
        printed, error = "", None
        with contextlib.closing(self.connect()) as channels:
            channels.send(json.dumps(request | {"channel": "shell"}))
            while True:
                message = json.loads(channels.recv())
                content = message["content"]
                if message["parent_header"].get("msg_id") != header["msg_id"]:
                    continue
                if content.get("execution_state") == "idle":
                    break
                printed += content.get("text", "")
                error = content if "ename" in content else error
        if error:
            raise CellError(f"{error['ename']}: {error['evalue']}\n{printed}")
        return printed.strip()

    def restart(self):
        self._person.request("POST", f"{self._path}/restart").raise_for_status()

    def close(self):
        self._person.request("DELETE", self._path)
