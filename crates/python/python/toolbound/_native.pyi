from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from os import PathLike
from typing import Any, Literal, TypeAlias, final

__all__ = ["VERSION", "Call", "Delegation", "Deputy", "Key", "Kinds", "PendingRequest", "PublicKey"]

_Path: TypeAlias = str | PathLike[str]
_Object: TypeAlias = Mapping[str, Any]
_Rules: TypeAlias = Sequence[_Object]
_Servers: TypeAlias = str | Sequence[str]
_Lifetime: TypeAlias = timedelta | float

VERSION: str

@final
class Key:
    """A private key. It leaves only through `save` and `to_secret_json`, and cannot be pickled."""

    @staticmethod
    def generate(algorithm: Literal["EdDSA", "ES256"] = "EdDSA") -> Key: ...
    @staticmethod
    def from_json(text: str | bytes) -> Key: ...
    @staticmethod
    def load(path: _Path) -> Key: ...
    def save(self, path: _Path) -> None:
        """Create `path` for its owner alone, and `path.pub`. Neither is ever overwritten."""

    def to_secret_json(self) -> str: ...
    def approve(
        self,
        tool: str,
        arguments: _Object | None,
        *,
        under: str,
        server: str,
        lifetime: _Lifetime | None = None,
    ) -> dict[str, Any]:
        """Sign a yes to exactly this call by a holder of the delegation whose id is `under`.

        It is good once, for 15 minutes by default, and travels in `seal`'s `approvals`.
        """

    @property
    def public(self) -> PublicKey: ...
    @property
    def thumbprint(self) -> str: ...

@final
class PublicKey:
    """The half of a key that you give out."""

    @staticmethod
    def from_json(text: str | bytes) -> PublicKey: ...
    @staticmethod
    def load(path: _Path) -> PublicKey: ...
    def to_json(self) -> str: ...
    @property
    def thumbprint(self) -> str: ...
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...

@final
class Kinds:
    """What a server's arguments denote. A string of no known kind must pass as every kind.

    `declared` is by tool, then argument. `tools` are declarations that you have reviewed, as
    `tools/list` gives them: a grant that can never match their schemas is refused.
    """

    def __new__(
        cls,
        declared: dict[str, dict[str, Literal["text", "path", "uri", "windows-path"]]]
        | None = None,
        *,
        tools: Sequence[object] | None = None,
        fold_case: bool = False,
    ) -> Kinds: ...

@final
class Delegation:
    """Some calls, on some servers, for some time. It never changes, and threads may share it."""

    @staticmethod
    def issue(
        root: Key,
        rules: _Rules,
        *,
        servers: _Servers,
        lifetime: _Lifetime | None = None,
        to: PublicKey | None = None,
        component: str = "toolbound",
        kinds: Kinds | None = None,
    ) -> Delegation:
        """Start a chain, for an hour by default. `component` is the issuer's name in it.

        Without `to`, it is conferred on a new key, which it then holds.
        """

    def delegate(
        self,
        rules: _Rules,
        *,
        servers: _Servers | None = None,
        lifetime: _Lifetime | None = None,
        to: PublicKey | None = None,
        component: str = "toolbound",
        clip: bool = False,
    ) -> Delegation:
        """Confer part of this. More raises `Refused`, unless `clip` cuts rules and time down."""

    def narrow(
        self,
        *tools: str,
        servers: _Servers | None = None,
        lifetime: _Lifetime | None = None,
        to: PublicKey | None = None,
        component: str = "toolbound",
    ) -> Delegation:
        """Confer these tools alone, with the limits that they have here."""

    def handing_over(self, to: PublicKey, *, servers: _Servers, tools: Sequence[str]) -> Delegation:
        """The same delegation, whose calls let the deputy `to` use `tools` on `servers` too."""

    @staticmethod
    def from_json(
        text: str | bytes, *, key: Key | None = None, kinds: Kinds | None = None
    ) -> Delegation: ...
    @staticmethod
    def load(path: _Path, *, key: Key | None = None, kinds: Kinds | None = None) -> Delegation:
        """Read a file and check its signatures. `key` is the holder's, if the file has none."""

    def save(self, path: _Path) -> None:
        """Create a file for its owner alone, with the key if this has it. It never overwrites."""

    def to_json(self) -> str:
        """The file without the key."""

    def to_secret_json(self) -> str:
        """The file with the key. Whoever reads it holds the delegation."""

    def may_call(self, tool: str) -> bool:
        """False if no call of the tool can be admitted."""

    def check(self, tool: str, arguments: _Object | None = None) -> None:
        """Raise `Refused` if the values are outside the rules.

        Time, budgets, origins and approvals are left to a `Deputy` or a gate.
        """

    def seal(
        self,
        tool: str,
        arguments: _Object | None = None,
        *,
        server: str | None = None,
        check: bool = True,
        approvals: Sequence[_Object] | None = None,
    ) -> dict[str, Any]:
        """Sign one call, and give its `_meta`. It is good once, for two minutes."""

    def seal_json(
        self,
        tool: str,
        arguments: str | bytes,
        *,
        server: str | None = None,
        check: bool = True,
        approvals: Sequence[_Object] | None = None,
    ) -> bytes:
        """As `seal`, from JSON text to JSON text."""

    @property
    def id(self) -> str: ...
    @property
    def holders(self) -> list[str]:
        """The thumbprints of the keys that it went through, from the root's."""

    @property
    def servers(self) -> list[str]: ...
    @property
    def expires_at(self) -> datetime: ...
    @property
    def has_key(self) -> bool: ...

@final
class Deputy:
    """Verifies sealed calls to one server. Threads may share it.

    It keeps replay ids, revocations, budgets, origins and spent approvals in memory.
    With a `key`, it also takes calls that were handed over to that key.
    With `share`, it keeps all that together with another server's deputy.
    """

    def __new__(
        cls,
        server: str,
        *,
        roots: Sequence[PublicKey | str],
        key: Key | None = None,
        kinds: Kinds | None = None,
        share: Deputy | None = None,
    ) -> Deputy: ...
    def admit(
        self,
        tool: str,
        arguments: _Object | None,
        meta: _Object | None,
        *,
        request_state: object = None,
        input_responses: object = None,
    ) -> Call:
        """Admit a call and charge its budgets, or raise `Refused`. `meta` is its `_meta`.

        Pass on the request's `requestState` and `inputResponses`, by which a retry is known.
        """

    def admit_json(
        self,
        tool: str,
        arguments: str | bytes,
        meta: str | bytes,
        *,
        request_state: object = None,
        input_responses: object = None,
    ) -> Call:
        """As `admit`, from JSON text."""

    def record(self, call: Call, result: object) -> None:
        """Remember the values in a call's `CallToolResult` that its `from_result` rules name.

        After an `input_required` result, one retry that answers it has no new charge.
        Record no other result once the client has answered a question, which it could echo.
        """

    def pending(self) -> list[PendingRequest]:
        """The calls that were refused for lack of an approval, and have no answer yet."""

    def approve(
        self, request: PendingRequest, key: Key, *, lifetime: _Lifetime | None = None
    ) -> None:
        """Admit that call once when it is made again, within 15 minutes by default."""

    def deny(self, request: PendingRequest) -> None:
        """Refuse that call for 15 minutes."""

    def revoke(self, what: Delegation | PublicKey | str) -> None:
        """Withdraw a delegation or a key, and all that came from it."""

    @property
    def server(self) -> str: ...

@final
class Call:
    """Proof that a `Deputy` admitted a call."""

    def pass_on(self, *, kinds: Kinds | None = None) -> Delegation:
        """What the caller handed over, to seal the calls that serve this one."""

    @property
    def tool(self) -> str: ...
    @property
    def signer(self) -> str: ...
    @property
    def holders(self) -> list[str]: ...
    @property
    def delegations(self) -> list[str]: ...

@final
class PendingRequest:
    """A call that waits for an approver."""

    @property
    def id(self) -> str: ...
    @property
    def server(self) -> str: ...
    @property
    def tool(self) -> str: ...
    @property
    def arguments_json(self) -> str:
        """All that a yes covers, with no number rounded. It is the caller's text."""

    @property
    def delegation(self) -> str:
        """The id of the caller's delegation."""

    @property
    def approvers(self) -> list[str]: ...
