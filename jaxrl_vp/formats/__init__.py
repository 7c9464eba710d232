"""Model files: one reader and one writer for each format."""

from jaxrl_vp.formats.by_extension import EXTENSIONS, read_model, write_model

__all__ = ["EXTENSIONS", "read_model", "write_model"]
