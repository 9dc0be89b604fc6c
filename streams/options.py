"""The base of every section of the settings."""

from pydantic import BaseModel, ConfigDict


class Options(BaseModel):
    """An unknown key is an error, so that a typo never passes for a default."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)
