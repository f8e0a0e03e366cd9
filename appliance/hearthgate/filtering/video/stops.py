"""Stopping a video that has not been scored: because of a setting, or because it cannot be read."""

import time

from hearthgate.content.containers import unreadable_video
from hearthgate.filtering.body import SniffedBody
from hearthgate.filtering.context import FilterContext, FilteredRequest
from hearthgate.http.messages import Headers, RequestFailure, Response
from hearthgate.policy import video
from hearthgate.policy.decisions import Cause, Decision
from hearthgate.policy.stop_notices import StopNotice


class VideoStopped(RequestFailure):
    """The video may not go on.

    A filter that can play the notice in its place catches this. Otherwise it is a 403 before the headers
    have gone, and a body that is broken off after.
    """

    def __init__(self, decision: Decision, notice: StopNotice) -> None:
        super().__init__(403, "This video is blocked", f"{decision.reason.capitalize()}.")
        self.decision = decision
        self.notice = notice


def stop_if_unreadable(context: FilterContext, filtered: FilteredRequest, body: SniffedBody) -> None:
    """Raise `VideoStopped` if a body is a kind of video that cannot be scanned, and may not pass so."""
    why = unreadable_video(body.start, body.declared_type, filtered.request.target)
    if why and not filtered.findings.is_decrypted:
        stop_unreadable(context, filtered, why)


def stop_unreadable(context: FilterContext, filtered: FilteredRequest, why: str) -> None:
    """Raise `VideoStopped`, unless the household lets this video pass unscanned.

    A stream's segments may come from many hosts, so it passes if the host of its manifest may. A refusal is
    therefore listed as broken under the host of the topmost manifest.
    """
    filtered.findings.unsafe_somewhere = True
    if is_passed_stream(context, filtered):
        return
    hosts = (*filtered.listing.stream.hosts, filtered.host) if filtered.listing else (filtered.host,)
    policy = context.household.policy
    stops = [video.stop_unreadable(policy, filtered.device, host, why, time.time()) for host in hosts]
    stop = stops[0] if all(stops) else None
    if stop and stop.cause is not Cause.VIDEO_SETTING:
        context.recorder.record_refused_stream(filtered.device, hosts[0])
    stop_unscored(context, filtered, stop)


def stop_unscored(context: FilterContext, filtered: FilteredRequest, stop: Decision | None) -> None:
    """Log a stop, if there is one, and raise it as `VideoStopped`."""
    if stop:
        context.recorder.record_unscored_video(filtered.device, filtered.host, stop)
        is_off = stop.cause is Cause.VIDEO_SETTING
        raise VideoStopped(stop, StopNotice.SWITCHED_OFF if is_off else StopNotice.UNCHECKED)


def is_passed_stream(context: FilterContext, filtered: FilteredRequest) -> bool:
    listing = filtered.listing
    return listing is not None and video.is_passed(
        context.household.policy, filtered.device, listing.stream.id
    )


def in_place_of(response: Response, body: bytes, content_type: str) -> Response:
    """Return a notice, with the origin's CORS headers so that the page may play it."""
    shared = ("access-control-", "cross-origin-resource-policy")
    headers = Headers(
        [(name, value) for name, value in response.headers.items() if name.lower().startswith(shared)]
    )
    headers["Cache-Control"] = "no-store"
    headers["Content-Type"] = content_type
    return Response(200, headers, body)
