import pytest

from benchmarks.secrets_set import LINES, changed, missed, read_lines
from memweave import SecretError
from memweave.text.redaction import SecretFilter, redact
from tests.servers import scripted_server

# Put together here, so that no scanner takes this file for a leak.
RANDOM = "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"
PEM = "-----{} RSA PRIVATE" + " KEY-----"
SECRETS = [
    ("Use {}.", "sk-" + "proj-" + RANDOM),
    ("用{}登录", "ghp" + "_" + RANDOM),
    ("id {}", "AKIA" + "IOSFODNN7EXAMPLE"),
    ("{}", "xoxb" + "-1234567890-" + RANDOM),
    ("jwt {} here", "eyJ" + RANDOM + ".eyJ" + RANDOM + "." + RANDOM),
    ("Key:\n{}\nDone.", f"{PEM.format('BEGIN')}\n{RANDOM}\n{RANDOM}\n{PEM.format('END')}"),
    ("Cut off: {}", f"{PEM.format('BEGIN')}\n{RANDOM}"),
    ("postgres://app:{}@db.internal:5432/shop", "p@ss/word"),
    ("redis://:{}@cache", "hunter"),
    ("Authorization: Bearer {}", RANDOM),
    ("DB_PASSWORD={}", "swordfish"),
    ('{{"api_key": "{}"}}', "two words"),
    ("The wifi password is {}.", "hunter2"),
    ("The password for staging is {}, she said.", "Tr0ub4dor&3"),
    ("Mật khẩu là {}", "matkhau123"),
    ("密码是{}。", "abc12345"),
    ("API key = {}", "swordfish"),
    ("mật khẩu = {}", "hoahong"),
    ("密码={}", "swordfish"),
    ('val authToken: String = "{}"', RANDOM),
    ("htpasswd -b users an {}", "hunter"),
    ("DB_PASS={}", "Tr0ub4dor3"),
    ("curl -u bot:{} https://example.com", "s3cr3tpw"),
    ("--password {}", "hunter22x"),
    ("Authorization: Token {}", "9f8e7d6c5b4a39281706"),
    ("postgres://app:{}@db/x", "$ecret9xQ"),
    ("GET /items?api_key={}&page=2", RANDOM),
    ("Server=db;Password={};User Id=sa", "a,b;c1"),
    ("<password>{}</password>", "swordfish"),
    ('{{\\"password\\": \\"{}\\"}}', "two words"),
    ("ADMIN_PASSWORD='{}' ./run", 'it"s'),
    ("API_TOKEN={} ./run", RANDOM * 200),
    ("use {} as the password", "Xk7$pQ2vLm9z"),
    ("Dùng {} làm mật khẩu wifi.", "hoahong99"),
    ("用{}作为密码", "abc12345"),
    ("the token expired, new one is {}.", "9f8e7d6c5b4a39281706"),
    ("Password:\n{}\nThanks", "hunter22"),
    ("Password:\r\n\r\n{}\r\n", "hunter22"),
    ("creds are admin:{}", "Xk7$pQ2vLm9z"),
    ("{}", RANDOM),
    ("Try **{}**, then tell me.", RANDOM),
    ("Pay with {} 12/27.", "4111 1111 1111 1111"),
    ("The card for this order: {}", "4111111111111111"),
    ("My CVV is {}.", "737"),
]
HARMLESS = [
    "The token is OpenID-compatible. const secret = await load();",
    "The password is SHA-256 hashed.",
    "The private key is RSA-4096.",
    "Mật khẩu là SHA-256 của chuỗi gốc. 密钥是RSA-4096。",
    'print("password: ", given, "is wrong")',
    "Fixed in 3f2a9c1b7d4e5f60718293a4b5c6d7e8f9012345 and 9f3c2ab.",
    "The request id is 123e4567-e89b-12d3-a456-426614174000.",
    "Idempotency token: 123e4567-e89b-12d3-a456-426614174000",
    " ".join(["e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"] * 3),
    "The password is stored in the vault. The token is refreshed daily. The secret is patience.",
    "password: $DB_PASSWORD, api_key=os.environ['KEY'], secret: infra/backup, max_token=100000",
    "See https://example.com:8080/a@b and git@example.com:team/repo.git or postgres://app:${PW}@db",
    "Use the task-runner-with-a-long-name or sk-learn-style-estimators-here.",
]


@pytest.mark.parametrize(("frame", "secret"), SECRETS, ids=lambda value: value[:30])
def test_secret_is_replaced_and_its_surroundings_stay(frame, secret):
    text, [kind] = redact(frame.format(secret))
    assert text == frame.format(f"[REDACTED {kind}]")
    assert redact(text) == (text, [])


@pytest.mark.parametrize("text", HARMLESS)
def test_lookalike_is_kept(text):
    assert redact(text) == (text, [])


@pytest.mark.parametrize("seed", range(3))
def test_development_set(seed):
    secret, harmless = (read_lines(LINES / name, seed) for name in ("secret.txt", "harmless.txt"))
    assert min(len(secret), len(harmless)) >= 100
    assert (missed(secret), changed(harmless)) == ([], [])
    assert [line.text for line in secret if redact(redact(line.text)[0])[1]] == []


@pytest.mark.parametrize(
    "unit", ["cookie: a; ", "curl -u ", "password for a ", "key=", "<key>", "密码", "creds a:", "1234 "]
)
def test_secret_is_found_after_many_false_starts(unit):
    start = unit * 2000
    assert redact(f"{start}\nDB_PASS=hunter22")[0] == f"{start}\nDB_PASS=[REDACTED secret]"


def test_identifiers_in_metadata_are_kept():
    ids = dict.fromkeys(("key", "session_id", "cache_key", "commit", "signature"), RANDOM)
    assert SecretFilter("refuse").clean(ids) == ids


def test_random_value_in_metadata_is_a_secret_unless_its_name_says_otherwise():
    assert SecretFilter("redact").clean({"maps": RANDOM}) == {"maps": "[REDACTED key]"}


async def test_random_names_and_ids_in_a_mark_are_no_secrets(folder, keyword_memory):
    ids = {"key": RANDOM, "run_id": RANDOM}
    await keyword_memory.remember("Tea.", user=RANDOM, agent=RANDOM, namespace=RANDOM, metadata=ids)
    [written] = (data.decode() for data in folder.snapshot().values() if b"Tea." in data)
    assert written.count(RANDOM) >= 5 and redact(written) == (written, [])


async def test_no_way_of_writing_stores_a_secret(folder, keyword_memory, caplog):
    key = SECRETS[0][1]
    stored = await keyword_memory.remember(f"Use {key}.", metadata={"k": [key], "password": "hunter"})
    assert stored.redacted and "redacted before storing" in caplog.text and key not in caplog.text
    await keyword_memory.update(stored.id, f"Or {key}.", reason=key)
    await keyword_memory.forget(stored.id, reason=key)
    await keyword_memory.set_preference("an", "key", key)
    written = b"".join(folder.snapshot().values())
    assert b"[REDACTED" in written and b"hunter" not in written and RANDOM.encode() not in written


async def test_setting_refuses_instead(folder, open_memory):
    with pytest.raises(SecretError, match="holds a key"):
        await (await open_memory(secrets="refuse")).remember(f"Use {SECRETS[0][1]}.")
    assert folder.snapshot() == {}


async def test_typed_secret_never_reaches_a_remote_model(folder, open_memory):
    folder.note("MEMORY.md", f"Use {SECRETS[0][1]}.")
    with scripted_server() as server:
        memory = await open_memory(embedding__model="tiny", embedding__api_base=server.address)
        await memory.search(f"what is {SECRETS[1][1]}")
    assert str(server.requests).count("REDACTED") == 2 and RANDOM not in str(server.requests)
