# SPDX-License-Identifier: LGPL-2.1-or-later
"""The end of docs/install.md. This file's name puts it after the others that use the same hosts."""

from installing import INSTALLED, UPLOADS, changes_to_debian
from nesting import pool

pytestmark = INSTALLED


def test_removing_the_packages_leaves_debian_as_it_was(site):
    l0 = site.l0
    with site:
        site.provider.sh("nsevctl undeploy l1 --force --delete-data")
        assert pool(l0, "asid-es-snp")["used"] == 0
        l0.sh(f"rmdir {UPLOADS}/provider; rm -r /etc/polkit-1/rules.d/50-nsev-tenants.rules /etc/nsev")
        l0.sh("apt-get purge --yes nsev nsev-qemu nsev-ovmf linux-{image,headers}-$(uname -r)")
        assert l0.read("find /boot /etc /usr /var/lib -xdev -name '*nsev*'") == ""
        assert l0.read("virsh list --all --name") == ""
        assert changes_to_debian(l0) == site.changes_at_first
        assert l0.complaints() == ""
