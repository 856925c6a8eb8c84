"""@fuse: runs a function on stand-ins for its arguments, and compiles what it does to them."""

from .fused import fuse

__all__ = ["fuse"]
