"""What scores are called. FID and KID mean the 2015 Inception network, and no other."""

NETWORK_LABELS = {"inception": "Inception", "classifier": "classifier", "dinov2": "DINOv2"}


def metric_name(network: str, score: str) -> str:
    """The name in scores.csv of `fd`, `kd`, `kd_se`, `precision` or `recall`."""
    if network == "inception":
        return {"fd": "fid", "kd": "kid", "kd_se": "kid_se"}.get(score, score)
    return f"{network}_{score}"


def frechet_label(network: str) -> str:
    return {"inception": "FID", "classifier": "Classifier FD", "dinov2": "DINOv2 FD"}[network]
