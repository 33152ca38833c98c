import shlex

import pytest

import jupyter_condor as jc
from jupyter_condor.personal import tarball


def system(fields):
    """The fields of an os-release file, from the form ID VERSION_ID NAME=value."""
    name, version, *rest = shlex.split(fields)
    return {"ID": name, "VERSION_ID": version, "PRETTY_NAME": "Some OS"} | dict(
        each.split("=") for each in rest
    )


@pytest.mark.parametrize(
    ("fields", "architecture", "name"),
    [
        ("rocky 9.4 ID_LIKE='rhel centos fedora'", "aarch64", "AlmaLinux9"),
        ("ol 8.10 ID_LIKE=fedora", "ppc64le", "AlmaLinux8"),
        ("almalinux 10.0", "x86_64_v2", "AlmaLinux10"),
        ("eurolinux 9.2 ID_LIKE='rhel fedora centos'", "x86_64", "AlmaLinux9"),
        ("amzn 2023 ID_LIKE=fedora", "x86_64", "AmazonLinux2023"),
        ("debian 12", "x86_64", "Debian12"),
        ("debian 13", "x86_64", "Debian13"),
        ("linuxmint 6 ID_LIKE=debian DEBIAN_CODENAME=bookworm", "x86_64", "Debian12"),
        ("ubuntu 24.04 ID_LIKE=debian", "aarch64", "Ubuntu24"),
        ("linuxmint 21.3 ID_LIKE='ubuntu debian' UBUNTU_CODENAME=jammy", "x86_64", "Ubuntu22"),
        ("linuxmint 22 ID_LIKE='ubuntu debian' UBUNTU_CODENAME=noble", "x86_64", "Ubuntu24"),
        ("opensuse-leap 15.6 ID_LIKE='suse opensuse'", "x86_64", "openSUSE15"),
        ("sles 15.5 ID_LIKE=suse", "x86_64", "openSUSE15"),
    ],
)
def test_tarballs_by_machine(fields, architecture, name):
    found = tarball.name_for(system(fields), architecture)
    assert found == f"condor-{architecture}_{name}-stripped.tar.gz"


@pytest.mark.parametrize(
    ("fields", "architecture"),
    [
        ("arch ''", "x86_64"),
        ("fedora 43", "x86_64"),
        ("centos 7 ID_LIKE='rhel fedora'", "x86_64"),
        ("amzn 2 ID_LIKE='centos rhel fedora'", "x86_64"),
        ("amzn 2023", "aarch64"),
        ("rocky 9.4", "ppc64le"),
        ("ubuntu 20.04", "x86_64"),
        ("ubuntu 25.04", "x86_64"),
        ("ubuntu 22.04", "aarch64"),
        ("opensuse-tumbleweed 20260101 ID_LIKE='opensuse suse'", "x86_64"),
        ("other 22 ID_LIKE=ubuntu", "x86_64"),  # Its version number need not be Ubuntu's.
    ],
)
def test_a_machine_that_has_no_tarball(fields, architecture):
    with pytest.raises(jc.CondorError, match=rf"(?s)Some OS on {architecture}.*package manager"):
        tarball.name_for(system(fields), architecture)


def test_a_checksum_is_found_for_exactly_that_tarball():
    listing = (
        f"{'a' * 64}  condor-25.0.9-x86_64_AlmaLinux9-stripped.tar.gz\n"
        f"{'B' * 64} *./condor-25.0.9-1-x86_64_v2_AlmaLinux10-stripped.tar.gz\n"
        "<html>condor-x86_64_Ubuntu24-stripped.tar.gz\n"
    )
    for name, checksum in {
        "condor-x86_64_AlmaLinux9": "a" * 64,
        "condor-25.0.9-x86_64_AlmaLinux9": "a" * 64,
        "condor-x86_64_v2_AlmaLinux10": "b" * 64,
        "condor-25.0.8-x86_64_AlmaLinux9": None,
        "condor-x86_64_AlmaLinux10": None,
        "condor-x86_64_Ubuntu24": None,
    }.items():
        assert tarball.listed_checksum(listing, f"{name}-stripped.tar.gz") == checksum
