"""hub.toml, which also holds the format version of the whole data folder."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import tomlkit
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from tomlkit.exceptions import TOMLKitError

from envhub.errors import RefusedError
from envserver.server.access.users_file import MOST_IN_A_QUOTA
from envserver.text.escaping import one_line

FORMAT = 2
DEFAULTS = Path(__file__).with_name("hub.toml")

_Quota = Annotated[int | None, Field(ge=0, le=MOST_IN_A_QUOTA)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class Server(_Table):
    port: int = Field(0, ge=0, le=65535)
    flags: list[str] = Field(min_length=1)


class Quotas(_Table):
    max_sessions: _Quota = None
    max_envs: _Quota = None
    max_workers: _Quota = None
    max_watchers: _Quota = None
    max_snapshots: _Quota = None


class Settings(_Table):
    format: int = Field(ge=1)
    account_prefix: str = Field(pattern=r"^[a-z][a-z0-9]{0,6}$")  # Unix names end at 32.
    server: Server
    quotas: Quotas = Quotas()


def read_settings(path: Path) -> Settings:
    try:
        table = tomlkit.parse(path.read_text(encoding="utf-8-sig")).unwrap()
    except UnicodeDecodeError:
        raise RefusedError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (TOMLKitError, RecursionError) as error:
        raise RefusedError(f"{path} is not TOML: {one_line(str(error), 200)}") from None
    if isinstance(found := table.get("format"), int) and found > FORMAT:
        raise RefusedError(
            f"{path.parent} has format {found}, and this release reads up to {FORMAT}; upgrade it"
        )
    try:
        return Settings.model_validate(table)
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()]
        raise RefusedError(one_line(f"{path}: {'; '.join(problems)}")) from None
