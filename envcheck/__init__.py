"""Will training run on this GPU, and if not, what is the one thing to fix?

The command and its JSON report are the public interface. The modules of this package are internal.
"""

__all__ = ["__version__"]
__version__ = "0.1.0"
