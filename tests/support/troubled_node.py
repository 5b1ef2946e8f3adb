"""A user's node that misbehaves on request."""

from tickgate.nodes.flow import FlowNode
from tickgate.nodes.ports import RECORDS_IN, RECORDS_OUT


class Troubled(FlowNode):
    def __init__(self, name, raises_every=0):
        super().__init__(name, [RECORDS_IN], [RECORDS_OUT])
        self._raises_every = raises_every

    def _handle_data(self, port, msg):
        if self._raises_every and self.books.received % self._raises_every == 0:
            raise RuntimeError("as asked")
        self._send(msg)
