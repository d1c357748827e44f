"""The default classifier: L2 logistic regression on TF-IDF of words, phrases and n-grams.

Words and phrases make one block of features, and the words' character n-grams another. A word's
vector in that block is the sum of its n-grams'. Each block is divided by the root of the sum of
its words' and phrases' squared lengths, so a word adds the same numbers to every document.
"""
