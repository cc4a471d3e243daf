"""Tiny text encoders with random weights, laid out as the Hub's are."""

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WORDS = ["[pad]", "[unk]", "a", "round", "ball", "flat", "slab", "[end]"]
LAYERS = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def saved_encoder(network, folder):
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "[unk]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("$A [end]", special_tokens=[("[end]", 7)])
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[pad]").save_pretrained(folder)
    network.save_pretrained(folder)
    return folder


def saved_clip(folder):
    torch.manual_seed(0)
    text = LAYERS | {"vocab_size": len(WORDS), "bos_token_id": 1, "eos_token_id": 7, "pad_token_id": 0}
    config = transformers.CLIPConfig(text_config=text, vision_config=LAYERS | {"image_size": 8, "patch_size": 4})
    return saved_encoder(transformers.CLIPModel(config), folder)
