"""How a domain comes to be a member of a project: the creator invites it, and its admin accepts."""

from msgspec.structs import replace

from hanse.model.errors import HanseError, Problem, forbidden, invalid
from hanse.net.keys import new_token
from hanse.site.sql import shares
from hanse.site.sql.mount import SiteParts
from hanse.site.sql.post import Post
from hanse.site.sql.projects import Projects
from hanse.site.sql.records import Decision, Invitation, Invite, Project, Respond, Share
from hanse.store.shelf import Shelf

_MOST_OPEN = 100  # from one partner
_POSTSCRIPT_CHARS = 4096


class Invitations:
    def __init__(self, site: SiteParts, post: Post, projects: Projects) -> None:
        self._shelf: Shelf[Invitation] = site.store.shelf("sql-invitations", Invitation)
        self._counts: Shelf[int] = site.store.shelf("sql-counts", int)
        self._site = site
        self._domain = site.domain
        self._post = post
        self._projects = projects

    def all(self) -> list[Invitation]:
        return sorted((invitation for _, invitation in self._shelf.items()), key=lambda each: each.number)

    def forget(self, partner: str) -> None:
        for invitation in self.all():
            if partner in (invitation.invitee, invitation.charter.creator):
                self._decide(invitation, Decision.INVALID if _is_open(invitation) else invitation.decision, code="")

    # At the creator

    async def invite(self, id: str, invitee: str, postscript: str) -> None:
        project = self._projects.open(id)
        if project.charter.creator != self._domain:
            raise forbidden(f"only {project.charter.creator}, who created {id}, may invite")
        if invitee in project.members:
            raise HanseError(Problem.EXISTS, f"{invitee} is a member of {id} already")
        letter = Invite(new_token(), project.charter, project.members, postscript)
        invitation = self._add(letter, self._site.partners.check_name(invitee))
        try:
            await self._post.send(invitee, letter, bool)
        except HanseError:
            if self._shelf.get(str(invitation.number)) == invitation:
                self._decide(invitation, Decision.INVALID)
            raise

    def hear_response(self, sender: str, response: Respond) -> Share:
        """May be repeated, since its answer can be lost."""
        decision = Decision.ACCEPTED if response.accepts else Decision.DECLINED
        sent = (each for each in self.all() if each.code and (each.code, each.invitee) == (response.code, sender))
        invitation = next(sent, None)
        project = invitation and self._projects.shelf.get(invitation.charter.id)
        stands = invitation and invitation.decision in (Decision.UNDECIDED, decision)
        if not (invitation and project and stands) or project.charter != invitation.charter or project.archived:
            raise HanseError(Problem.CONFLICT, f"the invitation of {self._domain} is no longer valid")
        if not response.accepts:
            self._decide(invitation, decision)
            return Share()
        own = project.shares[self._domain]
        project = self._projects.revised(project, replace(own, members=tuple(dict.fromkeys((*own.members, sender)))))
        self._decide(invitation, decision, project)
        return project.shares[self._domain]

    # At the invitee

    def hear(self, sender: str, letter: Invite) -> None:
        shares.check_charter(letter.charter)
        shares.check_share(sender, Share(members=letter.members))
        shares.check_identifier("the invitation's code", letter.code)
        if letter.charter.creator != sender:
            raise forbidden("only a project's creator may invite")
        if sum(_is_open(each) and each.charter.creator == sender for each in self.all()) >= _MOST_OPEN:
            raise HanseError(Problem.TOO_LARGE, f"{self._domain} has {_MOST_OPEN} invitations of {sender} to answer")
        self._add(letter, self._domain)

    async def respond(self, number: int, accepts: bool) -> Invitation:
        invitation = self._shelf.get(str(number))
        if invitation is None or invitation.invitee != self._domain:
            raise HanseError(Problem.NOT_FOUND, f"{self._domain} has received no invitation {number}")
        if not _is_open(invitation):
            raise HanseError(Problem.CONFLICT, f"invitation {number} is {invitation.decision.lower()}")
        charter = invitation.charter
        if accepts:
            self._projects.check_free(charter.id)
        try:
            share = await self._post.send(charter.creator, Respond(invitation.code, accepts), Share)
        except HanseError as error:
            if error.problem is Problem.CONFLICT:
                self._decide(invitation, Decision.INVALID)
            raise
        if not accepts:
            self._decide(invitation, Decision.DECLINED)
            return invitation
        self._projects.check_free(charter.id)
        known = {charter.creator: shares.check_share(charter.creator, share), self._domain: Share()}
        self._decide(invitation, Decision.ACCEPTED, Project(charter, known))
        return invitation

    # At both

    def _add(self, letter: Invite, invitee: str) -> Invitation:
        """It takes the place of an open one to the same project."""
        if len(letter.postscript) > _POSTSCRIPT_CHARS:
            raise invalid(f"a postscript may have {_POSTSCRIPT_CHARS} characters")
        number, charter = (self._counts.get("invitations") or 0) + 1, letter.charter
        invitation = Invitation(number, letter.code, charter, letter.members, invitee, letter.postscript)
        changes: dict[str, Invitation | None] = {str(number): invitation}
        for old in filter(_is_open, self.all()):
            if (old.charter.id, old.charter.creator, old.invitee) == (charter.id, charter.creator, invitee):
                changes[str(old.number)] = replace(old, decision=Decision.INVALID)
        void = [old for old in self.all() if old.decision is Decision.INVALID]
        changes |= dict.fromkeys(str(old.number) for old in void[:-_MOST_OPEN])
        with self._site.store.transaction() as connection:
            self._counts.write(connection, {"invitations": number})
            self._shelf.write(connection, changes)
        return invitation

    def _decide(
        self, invitation: Invitation, decision: Decision, project: Project | None = None, code: str | None = None
    ) -> None:
        decided = replace(invitation, decision=decision, code=invitation.code if code is None else code)
        with self._site.store.transaction() as connection:
            self._shelf.write(connection, {str(invitation.number): decided})
            if project:
                self._projects.shelf.write(connection, {project.charter.id: project})


def _is_open(invitation: Invitation) -> bool:
    return invitation.decision is Decision.UNDECIDED
