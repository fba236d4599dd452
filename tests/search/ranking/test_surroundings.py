"""What a line gains from its surroundings."""

import pytest

from tests.support import SOFTWARE_NOTES, texts

pytestmark = pytest.mark.usefixtures("each_backend")


async def test_reply_is_found_through_the_question_before_it(folder, memory):
    folder.note(
        "memory/chat.md",
        "Ana: The weather has been awful.",
        "Ben: True, it rained all week.",
        "Ana: What is your favourite board game?",
        "Ben: Carcassonne, by a mile.",
        "Ana: I must get going.",
        "Ben: See you soon.",
    )
    assert (
        "Ben: Carcassonne, by a mile."
        in texts(await memory.search("What is Ben's favourite board game?"))[:2]
    )


async def test_line_is_not_returned_for_its_neighbour_alone(folder, memory):
    folder.note(
        "MEMORY.md", "Buy oat milk.", "The Kubernetes cluster runs in Frankfurt.", "Grandma turns ninety."
    )
    assert texts(await memory.search("Where does the Kubernetes cluster run?")) == [
        "The Kubernetes cluster runs in Frankfurt."
    ]


async def test_heading_tells_like_lines_apart(folder, memory):
    folder.write("MEMORY.md", "## Staging\n- Port 8443\n## Production\n- Port 443\n")
    assert texts(await memory.search("production port"))[0] == "Port 443"
    assert texts(await memory.search("staging port"))[0] == "Port 8443"


async def test_file_name_counts_as_keywords(folder, keyword_memory):
    folder.note("memory/kestrel.md", "Launches in May.")
    folder.note("memory/heron.md", "Launches in May.")
    assert (await keyword_memory.search("kestrel launch"))[0].path == "memory/kestrel.md"


async def test_line_whose_label_the_query_names_comes_first(folder, memory):
    folder.note("MEMORY.md", *SOFTWARE_NOTES, "The database was slow.", "Database: PostgreSQL")
    hits = await memory.search("which database do we use?", explain=True)
    assert [hit.start_line for hit in hits[:2]] == [5, 4]
