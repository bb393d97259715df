"""Which entry GRUB starts."""

import pytest
from ansible_collections.gpunode.provision.plugins.module_utils._node.kernel import next_kernel

HEAD = """\
if [ "${next_entry}" ] ; then
   set default="${next_entry}"
else
   set default="DEFAULT"
fi
"""
MENU = """\
menuentry 'Debian' --class os $menuentry_id_option 'gnulinux-simple-7' {
\tlinux\t/vmlinuz-6.1.0-30 root=/dev/vda1
}
submenu 'Advanced options' $menuentry_id_option 'gnulinux-advanced-7' {
\tmenuentry 'Debian, with Linux 6.1.0-30' $menuentry_id_option 'gnulinux-6.1.0-30-advanced-7' {
\t\tlinux\t/vmlinuz-6.1.0-30 root=/dev/vda1
\t}
\tmenuentry 'Debian, with Linux 6.1.0-9' $menuentry_id_option 'gnulinux-6.1.0-9-advanced-7' {
\t\tlinux\t/vmlinuz-6.1.0-9 root=/dev/vda1
\t}
}
"""


@pytest.mark.parametrize(
    ("default", "environment", "release"),
    [
        ("0", "", "6.1.0-30"),
        ("1>1", "", "6.1.0-9"),
        ("Advanced options>Debian, with Linux 6.1.0-9", "", "6.1.0-9"),
        ("${saved_entry}", "saved_entry=gnulinux-advanced-7>gnulinux-6.1.0-9-advanced-7\n####", "6.1.0-9"),
        ("${saved_entry}", "", "6.1.0-30"),
        ("0", "saved_entry=1>1\nnext_entry=\n", "6.1.0-30"),
        ("0", "next_entry=1>1\n", "6.1.0-9"),
        ("Advanced options>gone", "", "6.1.0-30"),
    ],
)
def test_the_default_entry_is_found_by_number_title_or_id(default, environment, release):
    assert next_kernel.grub_default(HEAD.replace("DEFAULT", default) + MENU, environment) == f"/vmlinuz-{release}"


def test_without_grub_it_is_the_newest_kernel_by_number(tmp_path, monkeypatch):
    monkeypatch.setattr(next_kernel, "BOOT", str(tmp_path))
    monkeypatch.setattr(next_kernel.commands, "which", lambda _name: None)
    for name in ("vmlinuz-6.1.0-9", "vmlinuz-6.1.0-30", "vmlinuz-0-rescue-99", "vmlinuz", "initrd.img-7.0"):
        (tmp_path / name).touch()
    assert next_kernel.release() == "6.1.0-30"
