"""What the admin site's process keeps once its work is done."""

import psutil

from tests.support.admin import Visitor, set_password


def test_signing_in_leaves_no_password_buffer_behind(new_box):
    """Checking a password takes 20 MB, which glibc by itself keeps from the second time on."""
    with new_box("--only", "admin") as box:
        set_password(box)
        service = psutil.Process(box.process.pid)
        Visitor(box).sign_in()
        before = service.memory_info().rss
        for _ in range(3):
            Visitor(box).sign_in()
        assert service.memory_info().rss - before < 10e6
