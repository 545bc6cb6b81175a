"""IAM's lists leave out tags, as each one's page in the API reference says."""

import copy
import functools
import json

from moto.core.responses import ActionResult
from moto.iam import models
from moto.iam.responses import IamResponse

from rules import rule


def untagged(resource):
    resource = copy.copy(resource)
    resource.tags = type(resource.tags)()
    if isinstance(resource, models.InstanceProfile):
        resource.roles = list(map(untagged, resource.roles))
    return resource


@rule(IamResponse)
def list_roles(self, moto):
    return ActionResult({"Roles": list(map(untagged, moto().result["Roles"]))})


@rule(IamResponse)
def list_instance_profiles(self, moto):
    prefix = self._get_param("PathPrefix", "/")
    profiles = (it for it in moto().result["InstanceProfiles"] if it.path.startswith(prefix))
    return ActionResult({"InstanceProfiles": list(map(untagged, profiles))})


@rule(IamResponse)
def list_instance_profiles_for_role(self, moto):
    self.backend.get_role(self._get_param("RoleName"))
    return ActionResult({"InstanceProfiles": list(map(untagged, moto().result["InstanceProfiles"]))})


@rule(IamResponse)
def list_instance_profile_tags(self, moto):
    profile = self.backend.get_instance_profile(self._get_param("InstanceProfileName"))
    return ActionResult({"Tags": profile.tags, "IsTruncated": False})


@functools.cache
def managed_policies():
    return json.loads(models.aws_managed_policies_data)


def attach_role_policy(self, policy_arn, role_name, attach=models.IAMBackend.attach_role_policy):
    """Loads AWS's own policies one at a time, in every mode. All of them would take a second."""
    name = policy_arn.rsplit("/", 1)[-1]
    if ":aws:policy/" in policy_arn and name in managed_policies():
        data = managed_policies()[name]
        policy = models.AWSManagedPolicy.from_data(name, self.account_id, self.region_name, data)
        self.managed_policies.setdefault(policy.arn, policy)
    return attach(self, policy_arn, role_name)


models.IAMBackend.attach_role_policy = attach_role_policy
