"""Shortcuts that change no answer, so they hold in plain mode too."""

import functools

from moto.core import responses, serialize
from moto.ec2.models.core import TaggedEC2Resource
from moto.ec2.utils import EC2_PREFIX_TO_RESOURCE, get_prefix
from moto.moto_server.werkzeug_app import DomainDispatcherApplication as Dispatcher

# For every request moto lists its own directory, and inspects the handler's class.
Dispatcher.get_backend_for_host = functools.cache(Dispatcher.get_backend_for_host)
responses.method_names_from_class = functools.cache(responses.method_names_from_class)


def get_tags(self):
    """moto matches a pattern against every tag in the region to find one resource's."""
    tags = self.ec2_backend.tags.get(self.id)
    if not tags:
        return []
    kind = EC2_PREFIX_TO_RESOURCE.get(get_prefix(self.id), "")
    return [
        {"resource_id": self.id, "key": key, "value": value, "resource_type": kind}
        for key, value in tags.items()
    ]


TaggedEC2Resource.get_tags = get_tags


_keys = {}


def get_possible_keys(self, context, find=serialize.XFormedAttributePicker.get_possible_keys):
    """moto works out anew, for every field of every item, which attributes might hold it."""
    shape = context.shape
    parent = getattr(shape, "parent", None)
    case = type(context.obj), context.key, shape and shape.name, parent and parent.name
    case = *case, context.service_model.service_name
    if case not in _keys:
        _keys[case] = tuple(dict.fromkeys(find(self, context)))
    return _keys[case]


serialize.XFormedAttributePicker.get_possible_keys = get_possible_keys
