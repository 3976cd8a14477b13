"""Query parameters. A route refuses those that it would ignore, since a mistyped filter would match all."""

from datetime import datetime
from typing import Annotated, get_origin, get_type_hints

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from pydantic import Field

from chirpfix.web.schemas import StrictInput

MAX_ROWS = 10_000

Limit = Annotated[int, Field(ge=1, le=MAX_ROWS, description="At most this many rows, the newest.")]
Moment = Annotated[datetime | None, Field(description="A time without an offset is UTC.")]


class Parameters(StrictInput):
    """What every route takes. One that takes more has an argument `Annotated[Subclass, Query()]`."""

    token: str | None = Field(None, description="For clients that cannot set the Authorization header.")


class PictureParameters(Parameters):
    v: str | None = Field(None, description="Only makes the address unique for a browser's cache.")


async def refuse_ignored_parameters(request: Request) -> None:
    """FastAPI itself takes the last of a repeated parameter, and checks none on a route without a model.

    The page takes any, since chat and mail programs add their own to a link.
    """
    given = request.query_params.keys() - {"token"}
    if not given or request.scope["path"] == "/":
        return
    arguments = get_type_hints(request.scope["endpoint"]).values()
    models = [kind for kind in arguments if isinstance(kind, type) and issubclass(kind, Parameters)]
    fields = {
        name: field for model in models for name, field in model.model_fields.items() if name != "token"
    }
    for name in sorted(given):
        if name not in fields:
            advice = f"no such parameter; this route takes {', '.join(fields) or 'none'}"
        elif len(request.query_params.getlist(name)) > 1 and get_origin(fields[name].annotation) is not list:
            advice = "it can be given only once"
        else:
            continue
        raise RequestValidationError([{"loc": ("query", name[:100]), "msg": advice}])
