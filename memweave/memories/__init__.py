"""Operations on memories. Every change goes through `Store.transaction`."""
