"""The six kinds of part that can be asked for by name."""

from hpod.model.registry import Registry

optimizers = Registry(
    "optimizer",
    "hpod.optimizers",
    {name.lower(): f"torch.optim:{name}" for name in ("SGD", "Adam", "AdamW", "RMSprop")},
)
schedules = Registry(
    "schedule",
    "hpod.schedules",
    {
        "step": "torch.optim.lr_scheduler:StepLR",
        "exponential": "torch.optim.lr_scheduler:ExponentialLR",
        "cosine": "torch.optim.lr_scheduler:CosineAnnealingLR",
        "warmup": "hpod.torch.schedule:WarmUp",
    },
)
initializations = Registry(
    "initialization",
    "hpod.initializations",
    {
        "xavier": "torch.nn.init:xavier_uniform_",
        "xavier_normal": "torch.nn.init:xavier_normal_",
        "kaiming": "torch.nn.init:kaiming_uniform_",
        "kaiming_normal": "torch.nn.init:kaiming_normal_",
        "orthogonal": "torch.nn.init:orthogonal_",
    },
)
datasets = Registry("dataset", "hpod.datasets", {"digits": "hpod.torch.sources:digits"})
adversaries = Registry(
    "adversary",
    "hpod.adversaries",
    {"fgsm": "hpod.torch.adversaries:FGSM", "pgd": "hpod.torch.adversaries:PGD"},
)
environments = Registry("environment", "hpod.environments", {"gymnasium": "hpod.torch.sources:gymnasium"})

register_optimizer = optimizers.register
get_optimizer = optimizers.get
register_schedule = schedules.register
get_schedule = schedules.get
register_initialization = initializations.register
get_initialization = initializations.get
register_dataset = datasets.register
get_dataset = datasets.get
register_adversary = adversaries.register
get_adversary = adversaries.get
register_environment = environments.register
get_environment = environments.get
