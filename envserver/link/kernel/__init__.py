"""All that is particular to a kernel. portable.py describes the interface, and linux.py has more.

ENVSERVER_PORTABLE=1 chooses the portable side on Linux too, which is how it is tested.
"""

import os
import sys

from envserver.link.kernel.portable import Portable

kernel = Portable()
if sys.platform == "linux" and os.environ.get("ENVSERVER_PORTABLE", "") in ("", "0"):
    from envserver.link.kernel.linux import Linux

    kernel = Linux()
