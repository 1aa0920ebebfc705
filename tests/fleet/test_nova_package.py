# SPDX-License-Identifier: LGPL-2.1-or-later
from harness import run
from lab import packages
from lab.fleet import root


def test_the_package_suits_debians_nova(tmp_path):
    package, tree = packages.nova_package(), root.root()
    run("dpkg-deb", "--extract", package, tmp_path / "files")
    script = """mount --bind /srv/files/usr/lib/python3/dist-packages/nova/virt/nsev \\
            /usr/lib/python3/dist-packages/nova/virt/nsev
        python3 -Bc 'import nova.objects; nova.objects.register_all(); import nova.virt.nsev.driver'
        exec /srv/files/usr/bin/nsev-nova-flavors small --ram 256 --disk 1"""
    assert "nsevd does not answer" in run(*root.inside(tree, tmp_path), "sh", "-ec", script, expect=1).stderr

    version = run(*root.inside(tree, tmp_path), "python3", "-c",
                  "import importlib.metadata as m; print(m.version('nova'))").stdout
    major = int(version.partition(".")[0])
    assert f"nova-compute (>= 2:{major}), nova-compute (<< 2:{major + 1})" in \
        run("dpkg-deb", "--field", package, "Depends").stdout
