"""The gateway as the resource server of a real OpenID provider, `oidc-provider`."""

import asyncio
import base64
import hashlib
import hmac
import json
import time
from urllib.parse import parse_qsl, urlsplit

import httpx2
import jwt
import pytest
from conftest import CHILD, HERE, program
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from mcp.client.auth import AuthorizationCodeResult, OAuthClientProvider
from mcp.shared.auth import OAuthClientMetadata
from served import ERAS, connected, documented, eventually, free_port, gateway, running

# Never visited: the tests read the code from the redirect.
CALLBACK = "http://127.0.0.1/callback"
CLIENT = {"redirect_uris": [CALLBACK], "token_endpoint_auth_method": "none", "application_type": "native"}


@pytest.fixture(scope="module")
def issuers():
    with running([program("node"), HERE / "oidc" / "provider.js"], "issuers ") as process:
        yield process.said.split()


@pytest.fixture
def team(project, issuers):
    project.servers(**{name: {"command": CHILD, "args": [str(project.root / name)]} for name in ["docs", "deploy"]})
    project.write(".metamcp/policies/team.cedar", documented("cedar"))
    port = free_port()
    variables = {
        "METAMCP_RESOURCE_URL": f"http://127.0.0.1:{port}/mcp",
        "METAMCP_AUTH_ISSUER": issuers[0],
        "METAMCP_AUTH_REQUIRED_SCOPES": "mcp",
        "METAMCP_AUTH_SUPPORTED_SCOPES": "deploy",
    }
    with gateway(project, "--allow-writes", "--log-level", "debug", port=port, **variables) as process:
        yield process


def sign_in(url, user):
    """Plays the browser, and gives what the provider sends to the callback."""
    with httpx2.Client(trust_env=False) as browser:
        while not url.startswith(CALLBACK):
            response = browser.get(f"{url}?user={user}" if "/interaction/" in url else url)
            assert response.next_request, response.text
            url = str(response.next_request.url)
    return dict(parse_qsl(urlsplit(url).query))


class Login:
    """One user of the official client, which is told nothing but the gateway's URL."""

    def __init__(self, url, user):
        self.user, self.tokens, self.client = user, None, None
        self.auth = OAuthClientProvider(url, OAuthClientMetadata(**CLIENT), self, self.redirect, self.callback)

    async def redirect(self, url):
        self.answer = sign_in(url, self.user)

    async def callback(self):
        return AuthorizationCodeResult(**self.answer)

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


def issued(issuer, user, resource):
    """An access token from the authorisation code flow."""
    with httpx2.Client(base_url=issuer, trust_env=False) as http:
        client = {"client_id": http.post("/reg", json=CLIENT).json()["client_id"], "redirect_uri": CALLBACK}
        verifier = "v" * 43
        asked = {"response_type": "code", "scope": "openid mcp", "resource": resource, "code_challenge_method": "S256"}
        asked["code_challenge"] = encoded(hashlib.sha256(verifier.encode()).digest())
        code = sign_in(str(httpx2.URL(f"{issuer}/auth", params=client | asked)), user)["code"]
        grant = {"grant_type": "authorization_code", "code": code, "code_verifier": verifier}
        return http.post("/token", data=client | grant).json()["access_token"]


def encoded(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


@pytest.mark.parametrize("era", ERAS)
def test_two_users_see_and_may_do_different_things_under_their_own_names(project, team, era):
    project.run("refresh", "--all", "--group", "operators", "--scope", "deploy")
    logins = [Login(team.said, user) for user in ["ana", "bob"]]

    async def work(login):
        async with connected(team.said, era, auth=login.auth) as client:
            found = (await client.call_tool("mcp_discover", {"query": "something", "limit": 20})).structured_content
            for server, tool in [("docs", "read"), ("deploy", "write")]:
                await client.call_tool("mcp_call", {"server": server, "tool": tool})
            return sorted(f"{tool['server']}/{tool['tool']}" for tool in found["tools"])

    assert [asyncio.run(work(login)) for login in logins] == [
        ["deploy/plain", "deploy/read", "deploy/write", "docs/read"],
        ["docs/read"],
    ]
    decisions = [record for record in project.ledger() if "request" in record]
    assert [(record["principal"], record["server"], record["decision"]) for record in decisions] == [
        ("ana", "docs", "allow"),
        ("ana", "deploy", "allow"),
        ("bob", "docs", "allow"),
        ("bob", "deploy", "deny"),
    ]
    assert project.verified()["replayed"] == 4
    journals = [(project.root / f"{name}.journal").read_text() for name in ["docs", "deploy"]]
    assert [journal.count('"tools/call"') for journal in journals] == [2, 1]
    seen = "".join([*journals, team.log(), json.dumps(project.ledger())])
    assert not any(part in seen for login in logins for part in login.tokens.access_token.split("."))


def test_flawed_tokens_are_refused_and_touch_nothing(project, team, issuers):
    url, (issuer, stranger) = team.said, issuers
    good, brief = issued(issuer, "ana", url), issued(issuer, "brief", url)
    header, (_, claims, signature) = jwt.get_unverified_header(good), good.split(".")
    public = jwt.PyJWK(httpx2.get(f"{issuer}/jwks", trust_env=False).json()["keys"][0]).key

    def relabelled(algorithm):
        return f"{encoded(json.dumps(header | {'alg': algorithm}).encode())}.{claims}"

    def confused(encoding):
        secret = public.public_bytes(encoding, PublicFormat.SubjectPublicKeyInfo)
        return f"{relabelled('HS256')}.{encoded(hmac.digest(secret, relabelled('HS256').encode(), 'sha256'))}"

    def call(token):
        params = {"name": "mcp_call", "arguments": {"server": "docs", "tool": "read"}}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        return httpx2.post(url, json=body, headers={"Authorization": f"Bearer {token}"}, timeout=120, trust_env=False)

    expiry = jwt.decode(brief, options={"verify_signature": False})["exp"]
    eventually("the token expires", lambda: time.time() > expiry)
    for token, status, reason in [
        (brief, 401, "expired"),
        (issued(issuer, "ana", "https://other.test/mcp"), 401, "audience"),
        (issued(stranger, "ana", url), 401, "another issuer"),
        (f"{relabelled('none')}.", 401, "not a JWT that is signed"),
        (confused(Encoding.PEM), 401, "not a JWT that is signed"),
        (confused(Encoding.DER), 401, "not a JWT that is signed"),
        (f"{issued(issuer, 'bob', url).rpartition('.')[0]}.{signature}", 401, "signature"),
        (issued(issuer, "guest", url), 403, "insufficient_scope"),
    ]:
        response = call(token)
        assert (response.status_code, reason in response.headers["WWW-Authenticate"]) == (status, True), response.text
    assert project.ledger() == []
    assert not (project.root / "docs.journal").exists()
    assert "isError" not in call(good).json()["result"]
