"""Completion in bash, zsh and fish: click's, with what it gets wrong in the last two put right."""

from click.shell_completion import (
    BashComplete,
    CompletionItem,
    FishComplete,
    ShellComplete,
    ZshComplete,
    add_completion_class,
)


class _WholeWords(ShellComplete):
    """These shells replace all of `--phase=q`, where bash replaces what follows the "="."""

    def get_completions(self, args: list[str], incomplete: str) -> "list[CompletionItem[str]]":
        items = super().get_completions(args, incomplete)
        option, equals, _ = incomplete.partition("=")
        if not (equals and option.startswith("-")):
            return items
        return [CompletionItem(f"{option}={item.value}", help=item.help) for item in items if item.type == "plain"]


@add_completion_class
class _Zsh(_WholeWords, ZshComplete):
    def source(self) -> str:
        """A zsh without a framework has no `compdef` until its completion system is started."""
        first, _, rest = super().source().partition("\n")  # zsh looks for #compdef on the first line
        return f"{first}\n(( $+functions[compdef] )) || {{ autoload -Uz compinit && compinit -i }}\n{rest}"


@add_completion_class
class _Fish(_WholeWords, FishComplete):
    def source(self) -> str:
        """Click's script would end a description at its first comma."""
        return super().source().replace('string split ","', 'string split --max 1 ","')


SHELLS: dict[str, type[ShellComplete]] = {"bash": BashComplete, "zsh": _Zsh, "fish": _Fish}
