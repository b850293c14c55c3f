"""Translators as tutorials write them, from PyTorch's modules alone. Each takes one sentence."""

import math

import torch
from torch import nn

SOURCE_WORDS = ["<pad>", "<bos>", "<eos>", "<unk>", "ich", "bin", "kalt", "du", "bist", "."]
TARGET_WORDS = ["<pad>", "<bos>", "<eos>", "<unk>", "i", "am", "cold", "you", "are", "very", "."]


class Base(nn.Module):
    def __init__(self, embedding, outputs):
        super().__init__()
        self.source = nn.Embedding(len(SOURCE_WORDS), embedding)
        self.target = nn.Embedding(len(TARGET_WORDS), embedding)
        self.out = nn.Linear(outputs, len(TARGET_WORDS))
        self.dropout = nn.Dropout(0.1)


class TransformerModel(Base):
    def __init__(self, **settings):
        super().__init__(16, 16)
        self.transformer = nn.Transformer(16, 2, 2, 1, 24, **settings)
        angles = torch.arange(40)[:, None] * torch.exp(-torch.arange(0, 16, 2) * math.log(1e4) / 16)
        self.register_buffer("pe", torch.stack((angles.sin(), angles.cos()), 2).view(40, 1, 16))

    def forward(self, source, target):
        x = self.source(source[:, None]) * 4 + self.pe[: len(source)]
        y = self.target(target[:, None]) * 4 + self.pe[: len(target)]
        mask = nn.Transformer.generate_square_subsequent_mask(len(target))
        return self.out(self.transformer(self.dropout(x), y, tgt_mask=mask))


class PlainModel(Base):
    def __init__(self, cell, **settings):
        super().__init__(6, 8)
        self.encoder, self.decoder = cell(6, 8, **settings), cell(6, 8, **settings)

    def forward(self, source, target):
        _, state = self.encoder(self.source(source))
        outputs, _ = self.decoder(self.target(target).relu(), state)
        return self.out(outputs).log_softmax(1)


class BahdanauModel(Base):
    def __init__(self):
        super().__init__(6, 8)
        self.encoder, self.decoder = nn.GRU(6, 5, bidirectional=True), nn.GRU(16, 8)
        self.fc = nn.Linear(10, 8)
        self.wa, self.ua, self.va = nn.Linear(8, 7), nn.Linear(10, 7), nn.Linear(7, 1)

    def forward(self, source, target):
        memory, last = self.encoder(self.source(source))
        state, outputs = self.fc(torch.cat((last[0], last[1]))).tanh()[None], []
        for word in self.target(target):
            weights = self.va((self.wa(state) + self.ua(memory)).tanh()).softmax(0)
            output, state = self.decoder(torch.cat((word, (weights * memory).sum(0)))[None], state)
            outputs.append(self.out(output))
        return torch.cat(outputs)


class LuongModel(Base):
    def __init__(self):
        super().__init__(6, 9)
        self.encoder, self.decoder = nn.LSTM(6, 4, bidirectional=True), nn.LSTM(6, 8)
        self.concat = nn.Linear(16, 9)

    def forward(self, source, target):
        memory, last = self.encoder(self.source(source))
        states, _ = self.decoder(self.target(target), tuple(part.view(1, 8) for part in last))
        context = (states @ memory.T).softmax(1) @ memory
        return self.out(self.concat(torch.cat((states, context), 1)).tanh())


class SummingModel(Base):
    def __init__(self):
        super().__init__(6, 8)
        self.encoder, self.decoder = nn.LSTM(6, 8, 2, bidirectional=True), nn.LSTM(6, 8, 2)

    def forward(self, source, target):
        _, last = self.encoder(self.source(source))
        state = tuple(part[0::2] + part[1::2] for part in last)
        return self.out(self.decoder(self.target(target), state)[0])
