"""What both ends must agree on: messages, plans, spaces, values and frames.

The protocol is public (docs/protocol.md). This package's Python names are not.
"""

PROTOCOL_VERSION = 1
# Of the link and of packets, which only our own clients use. envserver/core/block.h has it too.
PRIVATE_VERSION = 5
SERVICE = "envserver.v1.EnvServer"
ENVELOPE_BYTES = 4096  # What a stream allows on top of the stated limit, for a message's fields.


class WireError(ValueError):
    """Something cannot be encoded, or what a peer sent breaks the protocol."""
