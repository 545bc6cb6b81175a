"""Instances, which hold their interfaces and volumes while they shut down, and what starts them."""

import copy

from moto.core.responses import ActionResult
from moto.ec2.models.elastic_block_store import VolumeAttachment
from moto.ec2.models.instances import Instance
from moto.ec2.responses import EC2Response

import rules
from network import free_addresses
from rules import after, refuse, rule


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


def goes_with_instance(attachment):
    """`DeleteOnTermination`, which moto shows on the instance and not on the volume."""
    device = attachment.instance.block_device_mapping.get(attachment.device)
    return device.delete_on_termination if rules.settings and device else None


VolumeAttachment.delete_on_termination = property(goes_with_instance)


@rule(EC2Response)
def delete_key_pair(self, moto):
    # moto goes by name alone, and reports success for an id without deleting anything.
    for name, pair in self.ec2_backend.key_pairs.items():
        if pair.id == self._get_param("KeyPairId"):
            self.params["KeyName"] = name
    return moto()


@rule(EC2Response)
def describe_launch_templates(self, moto):
    """moto shows the tags that a template was made with."""
    for it in self.ec2_backend.launch_templates.values():
        it.tags = it.get_tags()
    return moto()


@rule(EC2Response)
def delete_launch_template(self, moto):
    name = self._get_param("LaunchTemplateId")
    if name and name not in self.ec2_backend.launch_templates:
        refuse("InvalidLaunchTemplateId.NotFound", f"The launch template {name} does not exist.")
    return moto()


@rule(EC2Response)
def describe_regions(self, moto):
    """Only those that an account has enabled. They are few here, since moto is slow to set one up."""
    enabled = ("us-east-1", "us-west-2", "eu-west-1")
    return ActionResult({"Regions": [it for it in moto().result["Regions"] if it.name in enabled]})
