"""Replaces moto's handlers, but only for requests with the gateway's `x-lab-rules` header."""

import heapq
import itertools
import time

from moto.core.exceptions import ServiceException

# The header of the request being served. None means plain moto.
settings = None
_timers = []
_order = itertools.count()


def begin(header):
    global settings
    settings = None
    while _timers and _timers[0][0] <= time.monotonic():
        heapq.heappop(_timers)[2]()
    settings = header


def after(delay, finish):
    """Calls `finish` before the first request that comes once the named delay has passed."""
    heapq.heappush(_timers, (time.monotonic() + settings[delay], next(_order), finish))


def rule(owner):
    """Puts a function in place of the method of its name. Its second argument calls moto's."""

    def install(function):
        name = function.__name__
        original = getattr(owner, name, None)

        def method(self, *args, **kwargs):
            def moto():
                if original is None:
                    raise NotImplementedError(name)
                return original(self, *args, **kwargs)

            return function(self, moto, *args, **kwargs) if settings else moto()

        setattr(owner, name, method)

    return install


def refuse(code, message):
    raise ServiceException(code, message)


def page_size(asked, most):
    return 1 if settings["short_pages"] else min(int(asked or most), most)
