import inspect

import pytest

from hpod.integrations.catalogue import by_name, check_callbacks, make_callback
from hpod.model.callbacks import HOOKS, Callback, CallbackList, take_stop
from hpod.model.errors import HpodWarning, InputError
from hpod.spec.sections import Plugin


class Keeper(Callback):
    def __init__(self, state=None):
        self.state = state

    def get_state(self):
        return self.state

    def set_state(self, state):
        self.state = state


class Other(Keeper):
    pass


def test_the_hooks_are_ray_tunes():
    trial_hooks = ("start", "restore", "save", "result", "complete", "recover", "error")
    others = {"setup", "on_step_begin", "on_step_end", "on_checkpoint", "on_experiment_end"}
    assert set(HOOKS) == others | {f"on_trial_{each}" for each in trial_hooks}
    keywords = list(inspect.signature(Callback().on_trial_result).parameters)
    assert keywords == ["iteration", "trials", "trial", "result", "info"]


@pytest.mark.parametrize("hook", HOOKS)
def test_a_list_calls_every_hook_in_order(hook):
    heard = []
    kind = type("Listener", (Keeper,), {hook: lambda self, **info: heard.append((self.state, info))})
    getattr(CallbackList([kind("a"), kind("b")]), hook)(name=1)
    assert heard == [("a", {"name": 1}), ("b", {"name": 1})]


def test_a_list_has_a_length_and_indexes():
    first, second = Keeper(), Keeper()
    both = CallbackList([first, second])
    assert (len(both), both[0], both[-1], list(both)) == (2, first, second, [first, second])
    with pytest.raises(InputError, match="Pass an instance"):
        CallbackList([Keeper])


def test_one_that_raises_or_edits_the_result_does_not_harm_the_next():
    class Rude(Callback):
        def on_trial_result(self, result, **info):
            result["val"].clear()
            raise SystemExit("enough")

    class Reader(Keeper):
        def on_trial_result(self, result, **info):
            self.state = result

    both = CallbackList([Rude(), Reader()])
    with pytest.warns(HpodWarning, match="Rude raised SystemExit in on_trial_result: enough"):
        both.on_trial_result(result={"val": {"loss": 1}})
    assert both[1].state == {"val": {"loss": 1}}


def test_reordering_does_not_swap_states():
    reordered = CallbackList([Other(), Keeper()])
    reordered.set_state(CallbackList([Keeper("mine"), Other("yours")]).get_state())
    assert [each.state for each in reordered] == ["yours", "mine"]


def test_two_of_one_class_are_told_apart_by_their_options_or_attributes():
    made = [(Plugin("k", {"a": 1}), Keeper()), (Plugin("k", {"a": 2}), Keeper())]
    made += [(Plugin("first"), Keeper("x")), (Plugin("second"), Keeper("y"))]
    assert by_name(made) == by_name(made[::-1]) and len(by_name(made * 2)) == 8


def test_a_stop_reaches_the_outermost_list_once():
    class Stopper(Callback):
        def on_step_end(self, **info):
            self.stop_experiment()

    outer = CallbackList([CallbackList([Stopper()])])
    outer.on_step_end()
    assert [take_stop(outer), take_stop(outer)] == ["the callback Stopper stopped it", None]


def test_a_misspelt_hook_is_reported():
    with pytest.warns(HpodWarning, match=r"Typo.on_trial_results is not a hook.*mean on_trial_result\?"):
        type("Typo", (Callback,), {"on_trial_results": lambda self: None})


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        (Plugin("webhok"), "Did you mean webhook"),
        (Plugin("webhook"), "missing a required argument: 'url'"),
        (Plugin("webhook", {"uri": "x"}), "no such option. Did you mean url"),
        (Plugin("webhook", {"url": "example"}), "starts with http://"),
        (Plugin("wandb", {"id": "x"}), "sets id itself"),
    ],
)
def test_a_bad_entry_is_refused_with_its_place(plugin, message):
    with pytest.raises(InputError, match=rf"callbacks\[1\](\.uri)?: .*{message}"):
        check_callbacks([Plugin("not_imported:Mine"), plugin])


def test_what_is_no_callback_is_refused():
    with pytest.raises(InputError, match=r"gave a Counter. Subclass hpod.Callback"):
        make_callback(Plugin("collections:Counter"))
