"""A Trainer on a tiny GPT-2 built from a config, which learns to count. Nothing is downloaded."""

from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

from hpod.integrations.huggingface import HpodCallback

WORDS = 32


def counting(starts):
    rows = [[(start + stride * place) % WORDS for place in range(8)] for start in starts for stride in (1, 2)]
    return [{"input_ids": row, "labels": row} for row in rows]


def train(config):
    shape = {"n_positions": 8, "n_embd": 32, "n_layer": 1, "n_head": 2, "bos_token_id": 0, "eos_token_id": 0}
    arguments = TrainingArguments(
        "output",
        num_train_epochs=9,
        eval_strategy="epoch",
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
        **config,
    )
    tuning = HpodCallback()
    trainer = Trainer(
        GPT2LMHeadModel(GPT2Config(vocab_size=WORDS, **shape)),
        arguments,
        train_dataset=counting(start for start in range(WORDS) if start % 4),
        eval_dataset=counting(range(0, WORDS, 4)),
        callbacks=[tuning],
    )
    trainer.train(resume_from_checkpoint=tuning.checkpoint)


if __name__ == "__main__":
    train({"learning_rate": 0.01})
