"""A real boot: a new kernel, an empty /dev and /run, and udev's events beside the collection's units."""

from harness import checks, plays


def test_the_gpus_are_ready_before_containerd_and_site_changes_nothing(node):
    checks.install_boot_witness(node)
    node.configure(uvm_major=499)
    node.reboot()
    checks.assert_spec_was_right_before_containerd(node)
    node.wait_until_refreshed()
    assert node.out("systemctl list-units --no-legend --state=failed") == ""
    before = len(node.cuda_contexts())
    run = plays.play(node)
    assert run.changed == 0, run
    assert "2 proved, 0 busy, 0 failed" in run.text
    assert set(node.cuda_contexts()[before:]) == {gpu["uuid"] for gpu in node.gpus}
