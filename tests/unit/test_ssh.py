"""The parts of the ssh login that need no ssh."""

import io
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jupyter_condor as jc
from jupyter_condor.access import copying, downloads
from jupyter_condor.access.channel import Channel, Closed
from jupyter_condor.access.multiplexer import Multiplexer
from jupyter_condor.diagnosis import ssh
from jupyter_condor.schedd import events
from support import eventually


@pytest.mark.parametrize(
    "host", ["-oProxyCommand=x", "me@-x", "a b", "a;b", "$(x)", "a\n", "a'", 5, "a" * 300]
)
def test_a_host_is_never_an_option_or_a_command(host):
    for call in (lambda: jc.Pool(ssh=host), lambda: jc.connect(host)):
        with pytest.raises(jc.InvalidInput, match="is not a host to log in to"):
            call()


def test_ssh_does_not_go_with_a_pool_of_this_machine():
    with pytest.raises(jc.InvalidInput, match="either `ssh`"):
        jc.Pool(ssh="ap", personal=True)


@pytest.mark.parametrize(
    ("said", "kind"),
    [
        ("ssh: Could not resolve hostname ap: Name or service not known", jc.Disconnected),
        ("ssh: connect to host ap port 22: Network is unreachable", jc.Disconnected),
        ("Connection timed out during banner exchange", jc.Disconnected),
        # A jump host's refusal also ends the inner connection before its banner.
        (
            "me@jump: Permission denied (publickey).\nkex_exchange_identification: closed",
            jc.LoginFailed,
        ),
        ("Host key verification failed.", jc.LoginFailed),
        ("Connection closed by 192.0.2.1 port 22", jc.LoginFailed),
        ("Your account has expired.", jc.LoginFailed),
    ],
)
def test_only_a_failure_of_the_network_may_be_tried_again(said, kind):
    assert type(ssh.explain("ap", said, logged_in=False)) is kind


def test_an_events_time_is_in_the_zone_of_the_access_point():
    event = events.parse("001 (1.0.0) 2020-01-01 00:00:00 Job executing")
    assert event._replace(utc_offset=-6 * 3600).time == 1577836800 + 6 * 3600


@settings(max_examples=60)
@given(*[st.none() | st.text("ab", max_size=4)] * 2, st.text("ab", max_size=4), st.booleans())
def test_a_file_arrives_whole_and_its_known_start_is_not_sent(
    tmp_path_factory, old, draft, new, in_place
):
    path = str(tmp_path_factory.mktemp("copy") / "file")
    for name, text in ((path, old), (copying.draft_of(path), draft)):
        if text is not None:
            Path(name).write_text(text)
    ends = socket.socketpair()
    with Channel(ends[0]) as sender, Channel(ends[1]) as receiver:
        start = copying.start_of(path, len(new))
        copying.send(sender, lambda: io.BytesIO(new.encode()), len(new), start, lambda count: None)
        arrival = copying.Arrival(receiver, copying.Entry("/file", copying.FILE, len(new)), path)
        assert Path(arrival.write(in_place)).read_text() == new
    basis = next((each for each in (draft, old) if each is not None and len(each) <= len(new)), "")
    assert arrival.at == len(basis) * new.startswith(basis)


@pytest.mark.parametrize(
    "path", ["{}/work/../x", "work/x", "{}/other/x", "{}/work/\0", "{}/gone/x"]
)
def test_the_access_point_cannot_choose_where_a_file_goes(tmp_path, path):
    (tmp_path / "work").mkdir()
    destinations = downloads.Destinations(tmp_path / "allowed")
    destinations.allow([f"{tmp_path}/work", f"{tmp_path}/gone"])
    assert destinations.locate(f"{tmp_path}/work/new/x") == f"{tmp_path}/work/new/x"
    with pytest.raises(downloads.Declined):
        destinations.locate(path.format(tmp_path))


def test_a_stream_that_is_not_read_holds_up_no_other_and_all_end_with_the_link():
    link, accepted = socket.socketpair(), []

    def accept():
        ours, theirs = socket.socketpair()
        accepted.append(Channel(ours))
        return theirs

    def opened():
        ours, theirs = socket.socketpair()
        near.open(theirs)
        return Channel(ours)

    near, far = (Multiplexer(end.makefile("rb"), end.makefile("wb"), accept) for end in link)
    with ThreadPoolExecutor() as threads, opened() as flood, opened() as talk:
        for each in (near, far):
            threads.submit(each.run)
        sent = threads.submit(flood.send_block, data := os.urandom(20 << 20))
        talk.send(word="hello")
        eventually(lambda: accepted[1:])
        assert (accepted[1].receive(), sent.done()) == ({"word": "hello"}, False)
        assert accepted[0].receive_block() == data
        link[0].shutdown(socket.SHUT_RDWR)
        for channel in (talk, *accepted):
            with channel, pytest.raises(Closed):
                channel.receive()
