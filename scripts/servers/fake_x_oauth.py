"""The OAuth 2.0 side of the fake X: consent, codes and tokens."""

import base64
import hashlib
import html
import re
import time
from dataclasses import dataclass
from secrets import token_urlsafe
from typing import Any
from urllib.parse import urlencode

_SCOPES = {"tweet.read", "users.read", "offline.access", "tweet.write", "follows.read", "like.read"}
_CODE_SECONDS = 30
_CONSENT = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Authorize app</title>
<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">
<main><h1>openlsh wants to access your account</h1>
<p>This is a stand-in for X. You are demo_user. The app asks for: {scopes}</p>
<form method="post" action="/i/oauth2/authorize">
<input type="hidden" name="request" value="{request}">
<button name="approve" value="yes">Authorize app</button>
<button name="approve" value="no">Cancel</button>
</form></main></html>"""


class OAuthError(Exception):
    def __init__(self, description: str, name: str = "invalid_request", status: int = 400) -> None:
        self.status, self.body = status, {"error": name, "error_description": description}


@dataclass(frozen=True)
class _Grant:
    request: dict[str, str]
    expires: float

    @property
    def scopes(self) -> list[str]:
        return self.request["scope"].split()


class Authority:
    """One confidential client and one user. The caller holds a lock."""

    def __init__(self) -> None:
        self.secrets: list[str] = []
        self.client_id, self.client_secret = "ZmFrZS14LWNsaWVudA==", self._secret()
        self.bearer_token = self._secret()
        self.redirect_uris: list[str] = []
        self.token_seconds: float = 7200
        self._asked: dict[str, dict[str, str]] = {}
        self._codes: dict[str, _Grant] = {}
        self._access: dict[str, _Grant] = {}
        self._refresh: dict[str, _Grant] = {}

    def revoke(self) -> None:
        """Refuse all users' access and refresh tokens so far."""
        self._access, self._refresh = {}, {}

    def _secret(self) -> str:
        self.secrets.append(token_urlsafe(32))
        return self.secrets[-1]

    def _scopes(self, token: str) -> list[str] | None:
        """Of a user's token that is still good."""
        grant = self._access.get(token)
        return grant.scopes if grant and time.time() < grant.expires else None

    def _consent_page(self, request: dict[str, str]) -> str:
        scopes = request.get("scope", "").split()
        checks = {
            "client_id": request.get("client_id") == self.client_id,
            "redirect_uri": request.get("redirect_uri") in self.redirect_uris,
            "response_type": request.get("response_type") == "code",
            "scope": scopes and set(scopes) <= _SCOPES,
            "state": 0 < len(request.get("state", "")) <= 500,
            "code_challenge_method": request.get("code_challenge_method") == "S256",
            "code_challenge": re.fullmatch(r"[\w-]{43}", request.get("code_challenge", "")),
        }
        if wrong := [name for name, passed in checks.items() if not passed]:
            raise OAuthError(f"Missing or wrong: {', '.join(wrong)}.")
        key = token_urlsafe(16)
        self._asked[key] = request
        return _CONSENT.format(scopes=html.escape(", ".join(scopes)), request=key)

    def _decide(self, form: dict[str, str]) -> str:
        """Where the browser goes next."""
        request = self._asked.pop(form.get("request", ""), None)
        if request is None:
            raise OAuthError("This page has been used already.")
        answer = {"error": "access_denied"}
        if form.get("approve") == "yes":
            answer = {"code": self._secret()}
            self._codes[answer["code"]] = _Grant(request, time.time() + _CODE_SECONDS)
        uri = request["redirect_uri"]
        return uri + "?&"["?" in uri] + urlencode({"state": request["state"]} | answer)

    def _exchange(self, authorization: str, form: dict[str, str]) -> dict[str, Any]:
        basic = base64.b64encode(f"{self.client_id}:{self.client_secret}".encode()).decode()
        if authorization != f"Basic {basic}":
            raise OAuthError("The client needs HTTP Basic.", "unauthorized_client", 401)
        if form.get("grant_type") == "authorization_code":
            return self._issue(self._redeem(form))
        if form.get("grant_type") != "refresh_token":
            raise OAuthError("The grant_type is missing or unknown.")
        grant = self._refresh.pop(form.get("refresh_token", ""), None)
        if grant is None:
            raise OAuthError("The refresh token is unknown, used or revoked.")
        return self._issue(grant.request)

    def _redeem(self, form: dict[str, str]) -> dict[str, str]:
        grant = self._codes.pop(form.get("code", ""), None)
        if grant is None or time.time() > grant.expires:
            raise OAuthError("The code is unknown, used or too old.")
        if form.get("redirect_uri") != grant.request["redirect_uri"]:
            raise OAuthError("The redirect_uri is not that of the code.")
        verifier = form.get("code_verifier", "")
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest())
        if not 43 <= len(verifier) <= 128 or (
            challenge.rstrip(b"=").decode() != grant.request["code_challenge"]
        ):
            raise OAuthError("The code_verifier does not match the challenge.")
        return grant.request

    def _issue(self, request: dict[str, str]) -> dict[str, Any]:
        grant, token = _Grant(request, time.time() + self.token_seconds), self._secret()
        self._access[token] = grant
        answer = {"token_type": "bearer", "access_token": token, "scope": request["scope"]}
        if "offline.access" in grant.scopes:
            answer["refresh_token"] = self._secret()
            self._refresh[answer["refresh_token"]] = grant
        return answer | {"expires_in": int(self.token_seconds)}
