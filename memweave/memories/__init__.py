"""Operations on memories. Every change goes through `Writer`."""
