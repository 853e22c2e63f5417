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

register_optimizer, get_optimizer = optimizers.register, optimizers.get
register_schedule, get_schedule = schedules.register, schedules.get
register_initialization, get_initialization = initializations.register, initializations.get
register_dataset, get_dataset = datasets.register, datasets.get
register_adversary, get_adversary = adversaries.register, adversaries.get
register_environment, get_environment = environments.register, environments.get
