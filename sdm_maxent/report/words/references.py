"""The works that the methods paragraphs cite."""

REFERENCES = {
    "Elith et al. 2010": (
        "Elith, J., Kearney, M. and Phillips, S. (2010). The art of modelling range-shifting "
        "species. Methods in Ecology and Evolution 1, 330-342. "
        "doi:10.1111/j.2041-210X.2010.00036.x"
    ),
    "Hirzel et al. 2006": (
        "Hirzel, A. H., Le Lay, G., Helfer, V., Randin, C. and Guisan, A. (2006). Evaluating the "
        "ability of habitat suitability models to predict species presences. Ecological Modelling "
        "199, 142-152. doi:10.1016/j.ecolmodel.2006.05.017"
    ),
    "Huang and Salleb-Aouissi 2009": (
        "Huang, B. and Salleb-Aouissi, A. (2009). Maximum entropy density estimation with "
        "incomplete presence-only data. Proceedings of the 12th International Conference on "
        "Artificial Intelligence and Statistics, 240-247."
    ),
    "Phillips et al. 2006": (
        "Phillips, S. J., Anderson, R. P. and Schapire, R. E. (2006). Maximum entropy modeling of "
        "species geographic distributions. Ecological Modelling 190, 231-259. "
        "doi:10.1016/j.ecolmodel.2005.03.026"
    ),
    "Phillips et al. 2009": (
        "Phillips, S. J., Dudík, M., Elith, J., Graham, C. H., Lehmann, A., Leathwick, J. and "
        "Ferrier, S. (2009). Sample selection bias and presence-only distribution models: "
        "implications for background and pseudo-absence data. Ecological Applications 19, "
        "181-197. doi:10.1890/07-2153.1"
    ),
    "Phillips et al. 2017": (
        "Phillips, S. J., Anderson, R. P., Dudík, M., Schapire, R. E. and Blair, M. E. (2017). "
        "Opening the black box: an open-source release of Maxent. Ecography 40, 887-893. "
        "doi:10.1111/ecog.03049"
    ),
    "Raes and ter Steege 2007": (
        "Raes, N. and ter Steege, H. (2007). A null-model for significance testing of "
        "presence-only species distribution models. Ecography 30, 727-736. "
        "doi:10.1111/j.2007.0906-7590.05041.x"
    ),
    "Roberts et al. 2017": (
        "Roberts, D. R. et al. (2017). Cross-validation strategies for data with temporal, "
        "spatial, hierarchical, or phylogenetic structure. Ecography 40, 913-929. "
        "doi:10.1111/ecog.02881"
    ),
    "Warren and Seifert 2011": (
        "Warren, D. L. and Seifert, S. N. (2011). Ecological niche modeling in Maxent: the "
        "importance of model complexity and the performance of model selection criteria. "
        "Ecological Applications 21, 335-342. doi:10.1890/10-1171.1"
    ),
}


def cited_in(text: str) -> list[str]:
    return [full for short, full in REFERENCES.items() if short in text]
