"""Instances shut down for a while, and hold their interfaces and volumes until then."""

import copy

from moto.ec2.models.instances import Instance

from network import free_addresses
from rules import after, rule


@rule(Instance)
def terminate(self, moto):
    previous, ec2 = copy.copy(self._state), self.ec2_backend

    def finish():
        # AWS deletes the interface that it made at launch, which moto keeps.
        for index, interface in self.nics.items():
            if index == 0 or interface.delete_on_termination:
                free_addresses(ec2, interface.id)
                ec2.enis.pop(interface.id, None)
            else:
                interface.instance = interface.attachment_id = None
                interface.status = "available"
            interface.delete_on_termination = False
        if self.state != "terminated":
            moto()

    if self.state not in ("shutting-down", "terminated"):
        self._state.name, self._state.code = "shutting-down", 32
        after("instance", finish)
    return previous
