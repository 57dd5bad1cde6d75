"""A certificate authority for the tests, with its files in a folder."""

import datetime

import trustme


def write_certificates(folder):
    """ca.pem and stranger-ca.pem; and NAME.pem with NAME.key for each holder."""
    ours, strangers = trustme.CA(), trustme.CA()
    ours.cert_pem.write_to_path(folder / "ca.pem")
    strangers.cert_pem.write_to_path(folder / "stranger-ca.pem")
    long_ago = {
        "not_before": datetime.datetime(2001, 1, 1),
        "not_after": datetime.datetime(2002, 1, 1),
    }
    for name, issued in {
        "server": ours.issue_cert("127.0.0.1"),
        "client": ours.issue_cert("learner.example"),
        "expired": ours.issue_cert("127.0.0.1", **long_ago),
        "stranger": strangers.issue_cert("learner.example"),
    }.items():
        issued.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
        issued.private_key_pem.write_to_path(folder / f"{name}.key")
    return folder
